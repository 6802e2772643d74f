package record

import "testing"

func TestStateDoesNotDependOnWhichProcessGotTermFirst(t *testing.T) {
	for name, c := range map[string]struct {
		end  End
		want State
	}{
		"the shell":            {End{ExitCode: new(143), Signal: 15, Reason: EndRequeued}, Killed},
		"its child":            {End{ExitCode: new(143), Reason: EndRequeued}, Killed},
		"nobody stopped it":    {End{ExitCode: new(143)}, Failed},
		"it failed on its own": {End{ExitCode: new(1), Reason: EndCancelled}, Failed},
	} {
		if got := c.end.State(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
