# `buf generate` writes the code that examples/typescript imports. For another language, copy this
# file and name that language's plugins.
version: v2
clean: true
inputs:
  - directory: proto
plugins:
  - local: examples/typescript/node_modules/.bin/protoc-gen-es
    out: examples/typescript/gen
    # Not `target=ts`: that has enums, which Node cannot run without a compiler.
    opt:
      - target=js+dts
      - import_extension=js
