package decode

import (
	"io"
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	late := strings.Repeat("# comment\n", 10_000) + "José"
	for written, want := range map[string]string{
		"": "", "é": "é", "\uFEFFé": "é", "\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é", late: late,
		"/data/\xe9": "/data/\xe9",
	} {
		got, err := io.ReadAll(Text(strings.NewReader(written)))
		if err != nil || string(got) != want {
			t.Errorf("%.20q gave %.20q, %v", written, got, err)
		}
	}
}
