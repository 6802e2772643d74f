package config

import "testing"

func TestTheGuardInASiteFile(t *testing.T) {
	var s Settings
	warnings := s.file().apply("site", "on_idle = 1h:term # agreed in May\rguard_dry_run = 1\rnotify = post '#gpus'\r")
	if len(warnings) > 0 || len(s.Guard.OnIdle) != 1 || !s.Guard.DryRun || s.Guard.Notify != "post '#gpus'" {
		t.Errorf("%+v %q", s.Guard, warnings)
	}
}
