version: "2"

run:
  tests: true
  build-tags: [clusterapi]

linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - importas
    - misspell # With no locale set, British and American spellings both pass.
    - nolintlint
    - revive
    - unparam
  settings:
    importas:
      alias:
        # Outside its own feature, machine/rules is machinerules.
        - pkg: github.com/muster/muster/internal/(\w+)/(rules|controller)
          alias: $1$2
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Cluster API keeps the Machine API's failures and counts, and its AWS provider's
      # conditions, only in fields that it has deprecated.
      - linters: [staticcheck]
        path: (internal/clusterapi/convert|test/clusterapi)/
        text: "SA1019: .*support for v1beta1 will be dropped"

formatters:
  enable:
    - gofmt
    - golines
  settings:
    golines:
      max-len: 120
      tab-len: 4
      reformat-tags: false
      chain-split-dots: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
