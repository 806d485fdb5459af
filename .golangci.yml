version: "2"

run:
  build-tags: [models]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - intrange
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # All that each folder may import from prism; docs/architecture.md has the picture. Tests may import anything.
    # A name that ends in $ is one package, and any other a prefix.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files:
            - "${config-path}/csrc/*.go"
            - "${config-path}/gguf/*.go"
            - "${config-path}/internal/{atomicfile,chatjson,jsonvalue,machine,npy,picture}/*.go"
            - "${config-path}/model/internal/schedule/*.go"
            - "!$test"
          deny: &others [{pkg: prism, desc: see the packages in docs/architecture.md}]
        abi:
          list-mode: lax
          files: ["${config-path}/internal/abi/*.go", "!$test"]
          deny: *others
          allow: [prism/csrc$]
        root:
          list-mode: lax
          files: ["${config-path}/*.go", "!$test"]
          deny: *others
          allow: [prism/gguf$, prism/internal/abi$, prism/internal/machine$]
        formats:
          list-mode: lax
          files: ["${config-path}/tokenize/*.go", "${config-path}/internal/arch/*.go", "!$test"]
          deny: *others
          allow: [prism/gguf$]
        sample:
          list-mode: lax
          files: ["${config-path}/sample/**.go", "!$test"]
          deny: *others
          allow: [prism/sample/internal/, prism/internal/jsonvalue$]
        state:
          list-mode: lax
          files: ["${config-path}/model/internal/state/*.go", "!$test"]
          deny: *others
          allow: [prism$, prism/internal/atomicfile$]
        forward:
          list-mode: lax
          files: ["${config-path}/model/internal/forward/*.go", "!$test"]
          deny: *others
          allow:
            - prism$
            - prism/gguf$
            - prism/model/internal/state$
            - prism/internal/arch$
            - prism/internal/picture$
        draft:
          list-mode: lax
          files: ["${config-path}/model/internal/draft/*.go", "!$test"]
          deny: *others
          allow:
            - prism$
            - prism/gguf$
            - prism/tokenize$
            - prism/model/internal/forward$
            - prism/model/internal/state$
            - prism/internal/arch$
        imaging:
          list-mode: lax
          files: ["${config-path}/model/internal/imaging/*.go", "!$test"]
          deny: *others
          allow: [prism$, prism/model/internal/forward$, prism/model/internal/schedule$]
        textbatch:
          list-mode: lax
          files: ["${config-path}/model/internal/textbatch/*.go", "!$test"]
          deny: *others
          allow: [prism$, prism/model/internal/forward$]
        model:
          list-mode: lax
          files: ["${config-path}/model/*.go", "!$test"]
          deny: *others
          allow:
            - prism$
            - prism/gguf$
            - prism/sample$
            - prism/tokenize$
            - prism/model/internal/
            - prism/internal/arch$
            - prism/internal/atomicfile$
            - prism/internal/machine$
            - prism/internal/picture$
        jinja:
          list-mode: lax
          files: ["${config-path}/chat/internal/jinja/*.go", "!$test"]
          deny: *others
          allow: [prism/internal/jsonvalue$]
        toolcall:
          list-mode: lax
          files: ["${config-path}/chat/internal/toolcall/*.go", "!$test"]
          deny: *others
          allow: [prism/sample$, prism/internal/jsonvalue$]
        parse:
          list-mode: lax
          files: ["${config-path}/chat/internal/parse/*.go", "!$test"]
          deny: *others
          allow: [prism/chat/internal/toolcall$]
        chat:
          list-mode: lax
          files: ["${config-path}/chat/*.go", "!$test"]
          deny: *others
          allow:
            - prism/model$
            - prism/sample$
            - prism/tokenize$
            - prism/chat/internal/
            - prism/internal/arch$
            - prism/internal/chatjson$
            - prism/internal/jsonvalue$
            - prism/internal/picture$
        protocols:
          list-mode: lax
          files: ["${config-path}/server/internal/**.go", "!$test"]
          deny: *others
          allow:
            - prism/chat$
            - prism/model$
            - prism/sample$
            - prism/tokenize$
            - prism/server/internal/wire$
            - prism/internal/chatjson$
            - prism/internal/jsonvalue$
        page:
          list-mode: lax
          files: ["${config-path}/server/internal/webui/*.go", "!$test"]
          deny: *others
        server:
          list-mode: lax
          files: ["${config-path}/server/*.go", "!$test"]
          deny: *others
          allow: [prism$, prism/chat$, prism/model$, prism/tokenize$, prism/server/internal/]
        hub:
          list-mode: lax
          files: ["${config-path}/hub/*.go", "!$test"]
          deny: *others
          allow: [prism/gguf$, prism/internal/atomicfile$, prism/internal/convert$]
        writers:
          list-mode: lax
          files: ["${config-path}/internal/{convert,randommodel}/*.go", "!$test"]
          deny: *others
          allow: [prism/gguf$, prism/tokenize$, prism/internal/arch$, prism/internal/atomicfile$]
        measure:
          list-mode: lax
          files: ["${config-path}/internal/measure/*.go", "!$test"]
          deny: *others
          allow: [prism$, prism/gguf$, prism/model$, prism/sample$, prism/tokenize$]
        judges:
          list-mode: lax
          files: ["${config-path}/internal/{quantize,verify}/**.go", "!$test"]
          deny: *others
          allow:
            - prism$
            - prism/gguf$
            - prism/model$
            - prism/tokenize$
            - prism/internal/arch$
            - prism/internal/atomicfile$
            - prism/internal/measure$
            - prism/internal/quantize/
        tools:
          list-mode: lax
          files: ["${config-path}/tools/**.go", "!$test"]
          deny: *others
          allow: [prism/gguf$, prism/internal/arch$, prism/internal/atomicfile$, prism/internal/randommodel$]
    lll:
      line-length: 110
      tab-width: 4
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
        - name: context-as-argument
          arguments: [{allow-types-before: "*testing.T,*testing.B,testing.TB"}]
        - name: indent-error-flow
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
