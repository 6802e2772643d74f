version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nilerr, rowserrcheck, unconvert, unparam, wastedassign]
  settings:
    staticcheck:
      # ST1005 objects to full stops in errors, and ours end with advice.
      checks: [all, -ST1005]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
