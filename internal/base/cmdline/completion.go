package cmdline

import (
	_ "embed"
	"fmt"
	"io"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"
)

//go:embed completion.bash.tmpl
var bashTemplate string

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print a completion script for a shell", ArgsUsage: "bash|zsh|fish",
		Action: func(c *cli.Context) error {
			switch c.Args().First() {
			case "zsh":
				return writeZsh(c.App)
			case "bash":
				return writeBash(c.App)
			case "fish":
				script, err := c.App.ToFishCompletion()
				if err == nil {
					_, err = io.WriteString(c.App.Writer, script)
				}
				return err
			default:
				return Usagef("name a shell: %s completion bash|zsh|fish", c.App.Name)
			}
		},
	}
}

type completedCommand struct {
	Name, Flags string
	TakesRuns   bool
}

// Choices lists the values of flags, for completion. Set it as an app's Metadata["choices"].
type Choices map[string]string

func writeBash(app *cli.App) error {
	commands := make([]completedCommand, 0, len(app.Commands))
	for _, command := range app.VisibleCommands() {
		commands = append(commands, completedCommand{
			command.Name, flagWords(command.VisibleFlags()), strings.Contains(command.ArgsUsage, "RUN"),
		})
	}
	choices, _ := app.Metadata["choices"].(Choices)
	return template.Must(template.New("bash").Parse(bashTemplate)).Execute(app.Writer, struct {
		Name, Flags string
		Commands    []completedCommand
		Choices     Choices
	}{app.Name, flagWords(app.VisibleFlags()), commands, choices})
}

// writeZsh gives a script that works both sourced and as a file in fpath, where it must also make the first completion.
func writeZsh(app *cli.App) error {
	_, _ = fmt.Fprintf(app.Writer, "#compdef %s\n(( $+functions[compdef] )) || { autoload -U compinit && compinit "+
		"-u; }\nautoload -U bashcompinit && bashcompinit\n", app.Name)
	if err := writeBash(app); err != nil {
		return err
	}
	_, err := fmt.Fprintf(app.Writer,
		"[[ $zsh_eval_context[-1] != loadautofunc ]] || _bash_complete -o default -F _%s\n", app.Name)
	return err
}

func flagWords(flags []cli.Flag) string {
	var words []string
	for _, flag := range flags {
		words = append(words, "--"+flag.Names()[0])
	}
	return strings.Join(words, " ")
}
