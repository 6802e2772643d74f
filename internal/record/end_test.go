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

func TestALauncherThatAnswersTheSchedulersStopIsKilled(t *testing.T) {
	term, cancel := &Stop{Signal: 15}, &Stop{Signal: 15, Reason: EndCancelled}
	for name, c := range map[string]struct {
		stop *Stop
		end  End
		want State
	}{
		"status 1":                {cancel, End{ExitCode: new(1)}, Killed},
		"the reason came later":   {term, End{ExitCode: new(1), Reason: EndTimeLimit}, Killed},
		"it finished in time":     {cancel, End{ExitCode: new(0)}, Completed},
		"it crashed":              {cancel, End{ExitCode: new(139), Signal: 11}, Failed},
		"not by the scheduler":    {term, End{ExitCode: new(1)}, Failed},
		"it failed before a stop": {nil, End{ExitCode: new(1), Reason: EndCancelled}, Failed},
	} {
		if got := (&Facts{Stop: c.stop, End: &c.end}).EndState(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
