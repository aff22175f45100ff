# Writes OUTPUT, a C file with the page's script and style sheet (see src/render/html/assets.h).
#
# A page that is one file cannot import, so each module becomes a function that returns its exports. That works for
# `import { names } from './path.js';` and for `export` in front of a declaration, with no cycles. ESLint forbids
# the other forms, and the build stops at them.
cmake_minimum_required(VERSION 4.4)
set(root ${CMAKE_CURRENT_LIST_DIR})

# Appends the module to the global property `script`, after those that it imports.
function(add_module path importers)
  get_property(added GLOBAL PROPERTY added)
  if(path IN_LIST added)
    return()
  elseif(path IN_LIST importers)
    message(FATAL_ERROR "web/${path} imports itself through ${importers}")
  endif()
  file(READ ${root}/${path} text)
  cmake_path(GET path PARENT_PATH folder)

  while(text MATCHES "\nimport ({[^}]*}) from '([^']+)'")
    set(statement "${CMAKE_MATCH_0}")
    set(names "${CMAKE_MATCH_1}")
    cmake_path(APPEND folder ${CMAKE_MATCH_2} OUTPUT_VARIABLE imported)
    cmake_path(NORMAL_PATH imported)
    add_module(${imported} "${importers};${path}")
    string(REPLACE "${statement}" "\nconst ${names} = modules['${imported}']" text "${text}")
  endwhile()

  set(declaration "\nexport ((async function|function|const|class) ([A-Za-z0-9_]+))")
  string(REGEX MATCHALL "${declaration}" exports "${text}")
  list(TRANSFORM exports REPLACE ".* " "")
  list(JOIN exports ", " exports)
  string(REGEX REPLACE "${declaration}" "\n\\1" text "${text}")
  if(text MATCHES "\n(import|export) [^\n]*|</script|<!--")
    message(FATAL_ERROR "web/${path} cannot be embedded because of: ${CMAKE_MATCH_0}")
  endif()

  # Every page carries this text, so comments of whole lines and indentation go.
  string(REGEX REPLACE "\n */\\*\\*\n" "\n" text "${text}")
  string(REGEX REPLACE "\n *(\\*|// )[^\n]*" "" text "${text}")
  string(REGEX REPLACE "\n[\n ]+" "\n" text "${text}")

  set_property(GLOBAL APPEND PROPERTY added ${path})
  set_property(GLOBAL APPEND_STRING PROPERTY script
               "modules['${path}'] = (() => {\n${text}return { ${exports} };\n})();\n")
endfunction()

function(define_asset name text)
  cmake_path(REPLACE_FILENAME OUTPUT ${name}.txt OUTPUT_VARIABLE text_file)
  file(WRITE ${text_file} "${text}")
  string(SHA256 digest "${text}")
  string(REGEX REPLACE "(..)" "0x\\1," digest "${digest}")
  file(APPEND ${OUTPUT}.part "static const uint8_t ${name}_text[] = {\n#embed \"${name}.txt\"\n};\n"
       "const struct web_asset ${name} = {{${name}_text, sizeof ${name}_text}, {${digest}}};\n")
endfunction()

add_module(main.js "")
get_property(script GLOBAL PROPERTY script)
set(style "")
foreach(sheet theme layout tables charts)
  file(READ ${root}/styles/${sheet}.css text)
  string(APPEND style "${text}")
endforeach()

file(WRITE ${OUTPUT}.part "#include \"render/html/assets.h\"\n")
define_asset(web_script "const modules = {};\n${script}")
define_asset(web_style "${style}")
file(RENAME ${OUTPUT}.part ${OUTPUT})
