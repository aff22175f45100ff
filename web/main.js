// Starts the page.
import { loadReport } from './data/report.js';
import { Shell } from './shell.js';
import { h } from './ui/dom.js';

loadReport().then(
  (report) => new Shell(report).update(),
  (error) => {
    document.body.append(
      h(
        'p',
        { class: 'empty', role: 'alert' },
        `This report cannot be unpacked (${error}). The file may be damaged, or the browser too old.`,
      ),
    );
  },
);
