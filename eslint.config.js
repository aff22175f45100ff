import js from '@eslint/js';
import globals from 'globals';

const NOT_EMBEDDABLE = [
  'ExportDefaultDeclaration',
  'ExportAllDeclaration',
  'ExportSpecifier',
  'ImportDefaultSpecifier',
  'ImportNamespaceSpecifier',
  'ImportExpression',
].map((selector) => ({ selector, message: 'web/embed.cmake joins only named imports and exported declarations.' }));

const MAKES_MARKUP = ['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({
  property,
  message: 'Names must stay text: use ui/dom.js.',
}));

export default [
  { ignores: ['build*/'] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: 'error',
      'no-unused-vars': ['error', { argsIgnorePattern: '^_' }],
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
  {
    files: ['web/**'],
    languageOptions: { globals: globals.browser },
    rules: {
      'no-restricted-syntax': ['error', ...NOT_EMBEDDABLE],
      'no-restricted-properties': ['error', ...MAKES_MARKUP],
    },
  },
  { files: ['tests/**', 'bench/**'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
