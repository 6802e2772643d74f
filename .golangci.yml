version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, lll, misspell, nilerr, rowserrcheck, unconvert, unparam, wastedassign]
  settings:
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      ignore-rules: [mosquitto, rela]
    staticcheck:
      # ST1005 objects to full stops in errors, and ours end with advice.
      checks: [all, -ST1005]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
