package cmdline

import (
	_ "embed"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"

	"github.com/gpuwrap/gpuwrap/internal/base/version"
)

// The library's own page leaves out the subcommands' arguments and descriptions.
//
//go:embed man.1.tmpl
var manTemplate string

func manCommand() *cli.Command {
	return &cli.Command{
		Name: "man", Usage: "print the manual page, for man -l -", Hidden: true,
		Action: func(c *cli.Context) error {
			functions := template.FuncMap{
				"roff": roff, "upper": strings.ToUpper, "built": version.Built, "describe": describeFlag,
			}
			return template.Must(template.New("man").Funcs(functions).Parse(manTemplate)).Execute(c.App.Writer, c.App)
		},
	}
}

// roff keeps text from being read as requests or escapes, and its lines apart.
func roff(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "\n", "\n.br\n\\&").Replace(
		strings.TrimSpace(text))
}

type describedFlag struct{ Form, Usage string }

// describeFlag splits a flag's line in --help.
func describeFlag(flag cli.Flag) describedFlag {
	form, usage, _ := strings.Cut(flag.String(), "\t")
	return describedFlag{form, usage}
}
