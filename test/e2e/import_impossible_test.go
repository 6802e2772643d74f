package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/test/harness"
)

func TestImportLeavesOutImpossibleReadings(t *testing.T) {
	const limited, counted = "power_w,power_limit_w", "power_w,energy_j"
	const memory = "power_w,mem_used_mib,mem_total_mib"
	for name, c := range map[string]struct {
		header, usual, odd string
		at                 int
		joules, peakW      float64
		event              bool
	}{
		"far over the limit":     {limited, "50,70", "593,70", 4, 4000, 50, true},
		"a little over":          {limited, "50,70", "90,70", 4, 4400, 90, false},
		"no limit on that row":   {limited, "50,70", "593,", 0, 4000, 50, true},
		"only the model's limit": {"name,power_w", "Tesla T4,50", "Tesla T4,593", 4, 4000, 50, true},
		"megawatts":              {limited, "50,", "4000000,", 4, 4000, 50, true},
		"negative":               {limited, "50,70", "-3,70", 8, 4000, 50, true},
		"megajoules":             {counted, "50,500", "50,40000000", 4, 4000, 50, true},
		"megajoules at the end":  {counted, "50,500", "50,40000000", 8, 4000, 50, true},
		"memory over the total":  {memory, "50,900,15360", "50,99000,15360", 4, 4000, 50, true},
		"hotter than any sensor": {"power_w,temp_c", "50,60", "50,190", 4, 4000, 50, true},
	} {
		t.Run(name, func(t *testing.T) {
			lab := newLab(t, steadyCard)
			log := "timestamp,gpu," + c.header + "\n"
			for row := range 9 {
				cells := c.usual
				if row == c.at {
					cells = c.odd
				}
				log += fmt.Sprintf("%d,0,%s\n", 1770000000+10*row, cells)
			}
			lab.Run("gpureport", "import", lab.Write("gpu.csv", log))
			got := lab.Numbers(`SELECT sum(energy_j) AS joules, max(power_w) AS watts,
				count(*) FILTER (mem_used_mib > 900 OR temp_c > 60) AS odd FROM samples`)
			harness.Near(t, "energy", got["joules"], c.joules, 1e-9)
			harness.Near(t, "peak power", got["watts"], c.peakW, 0)
			harness.Near(t, "odd rows", got["odd"], 0, 0)
			if events := lab.Show().Events; strings.Contains(fmt.Sprint(events), "possible") != c.event {
				t.Errorf("%+v", events)
			}
		})
	}
}
