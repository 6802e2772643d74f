package html

import "github.com/gpuwrap/gpuwrap/internal/report"

// Report is what the page tells of.
func (c *Charted) Report() *report.Run { return c.report }
