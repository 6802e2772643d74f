package report

import (
	"fmt"
	"strings"
	"testing"
)

func TestDifferingParameters(t *testing.T) {
	for _, c := range [][3]string{
		{"py|t.py|--lr|0.1|--bs=8", "py|t.py|--bs|8|--lr=-0.2", "[map[--lr:0.1] map[--lr:-0.2]]"},
		{"py|t.py|opt.lr=1|+seed=3", "py|t.py|+seed=3|opt.lr=2", "[map[opt.lr:1] map[opt.lr:2]]"},
		{"py|t.py|--amp", "py|t.py", "[map[--amp:yes] map[]]"},
		{"py|a.py|--n|1|2", "py|b.py|--n|1|3", "[map[--n:1 2 argument 1:a.py] map[--n:1 3 argument 1:b.py]]"},
		{"/bin/sh|-c|py t.py --lr 1", "/bin/sh|-c|py t.py --lr 2", "[map[--lr:1] map[--lr:2]]"},
		{"sh|-c|py --lr 1; sleep 3", "sh|-c|py --lr 1; sleep 4", "[map[argument 3:3] map[argument 3:4]]"},
		{"py|t.py|--lr|1", "", "[map[] map[]]"},
	} {
		var all []Summary
		for _, command := range c[:2] {
			all = append(all, Summary{Command: strings.FieldsFunc(command, func(r rune) bool { return r == '|' })})
		}
		if _, values := differingParameters(all); fmt.Sprint(values) != c[2] {
			t.Errorf("%s against %s: got %v, want %s", c[0], c[1], values, c[2])
		}
	}
}
