package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
)

const mailWidth = 76

// UserDigest prints the body of a user's message.
func UserDigest(out io.Writer, digest report.UserDigest) error {
	p := &page{Output: Output{Writer: out, Width: mailWidth}}
	total, first, last := digest.Total, digest.Covered[0], digest.Covered[len(digest.Covered)-1]
	period := "on " + localTime(first.From, "2 Jan 2006")
	if lastDay := localTime(last.From, "2 Jan 2006"); !strings.HasSuffix(period, " "+lastDay) {
		period = "from " + localTime(first.From, "2 Jan 2006") + " to " + lastDay
	}
	p.paragraph("", plain, "Hello "+digest.User+",")
	p.blank()
	p.paragraph("", plain, fmt.Sprintf("You started %s %s, which held %s GPU-hours. Of those, %s (%s) were lost.",
		text.Plural(total.RunCount, "GPU job"), period, text.Hours(total.GPUSeconds), text.Hours(total.LostGPUSeconds),
		lostShare(total).text))
	for i, run := range digest.Worst {
		title := run.RunID
		if run.Name != nil {
			title += " (" + *run.Name + ")"
		}
		p.blank()
		p.paragraph(fmt.Sprintf("%d. ", i+1), plain, fmt.Sprintf("%s, started %s, lost %s of %s GPU-hours.", title,
			localTime(run.StartedAt, "2 Jan 15:04 MST"), text.Hours(run.LostGPUSeconds), text.Hours(run.GPUSeconds)))
		p.paragraph("   Why:    ", plain, run.Finding.Message)
		p.paragraph("   Change: ", plain, run.Finding.Advice)
		p.body.WriteString("   Report: " + text.ShellJoin("gpureport", "show", run.RunID) + "\n")
	}
	p.blank()
	p.paragraph("", plain, "Later messages will not repeat these jobs. To see them all: gpureport list")
	return p.flush()
}
