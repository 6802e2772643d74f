package cmdline

import (
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestManPage(t *testing.T) {
	var page strings.Builder
	app := Prepare(&cli.App{
		Name: "tool", Usage: "do things", Writer: &page, Description: ".hidden files\n'quoted' and back\\slashed",
		Commands: []*cli.Command{
			{Name: "show", Usage: "show one", ArgsUsage: "[RUN]", Description: "The latest by default.",
				Flags: []cli.Flag{&cli.StringFlag{Name: "dir", Usage: "the `STORE` to read"}}},
		},
	})
	if err := app.Run([]string{"tool", "man"}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		".TH TOOL 1 ", "tool \\- do things", "\\&.hidden files\n.br\n\\&\\(aqquoted\\(aq and back\\eslashed",
		".SS tool show [RUN]", "The latest by default.", `\fB\-\-dir STORE\fR`,
	} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("missing %q in:\n%s", want, &page)
		}
	}
}
