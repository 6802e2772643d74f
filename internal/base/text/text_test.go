package text

import (
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestUnits(t *testing.T) {
	for got, want := range map[string]string{
		Duration(0.02): "20ms", Duration(59.96): "1m00s", Duration(3725): "1h02m", Duration(7 * 86400): "7d00h",
		Energy(999): "999 J", Energy(8000): "8.00 kJ", Energy(3.6e6): "1.00 kWh", Number(-1234567): "-1,234,567",
		Number(0.00504):                 "0.0050",
		Ranges([]int{0, 1, 2, 5, 7, 8}): "0-2,5,7-8", Truncate("日本語です", 6): "日本…", Known(nil, Watts): "-",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAShellReadsQuotedWordsBack(t *testing.T) {
	words := []string{"", "a b", "it's", "$(x) `y` *", "\x1b[0m'\\\n", "\xff", "ƒ~", "~"}
	output, err := exec.Command("bash", "-c", `printf '%s\0' `+ShellJoin(words...)).Output()
	if err != nil || string(output) != strings.Join(words, "\x00")+"\x00" {
		t.Errorf("%v %q", err, output)
	}
}

func FuzzPrintable(f *testing.F) {
	f.Add("\x1b[2J\u009b\u202e\xff日本", 5)
	f.Fuzz(func(t *testing.T, s string, width int) {
		width = max(1, width%100)
		shown := Printable(s)
		if !utf8.ValidString(shown) || strings.ContainsFunc(shown, Hazardous) ||
			Width(Truncate(shown, width)) > width+1 {
			t.Errorf("%q gives %q", s, shown)
		}
	})
}
