package pull

import (
	"strings"
	"testing"
)

func TestMeter(t *testing.T) {
	tally := Tally{Wanted: 4, Done: 1, WantedBytes: 4 << 20, Received: 1 << 20}
	const status = "1 of 4 files, 1.00 MiB of 4.00 MiB (25%)"
	for width, want := range map[int]string{
		0:  "n1:/a/long/path: " + status + "\nwarning\n",
		80: "\rn1:/a/long/path: " + status + "\x1b[K\r\x1b[Kwarning\n",
		51: "\rn1:/a/l…: " + status + "\x1b[K\r\x1b[Kwarning\n",
	} {
		var out strings.Builder
		meter := &Meter{Out: &out, Label: "n1:/a/long/path", Width: width}
		meter.Show(tally)
		meter.Aside(func() { out.WriteString("warning\n") })
		if out.String() != want {
			t.Errorf("width %d: got %q, want %q", width, out.String(), want)
		}
	}
}
