// Package mail writes each user's digest as a message for sendmail, and remembers what was in it. It sends nothing.
package mail

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"mime"
	"net/mail"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/atomicfile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/report"
	"github.com/gpuwrap/gpuwrap/internal/report/render"
	"github.com/gpuwrap/gpuwrap/internal/store"
)

// A user's name comes from their own recordings, so only a plain login may stand in a header.
var (
	plainLogin  = regexp.MustCompile(`^\w[\w-]{0,63}(\.[\w-]{1,63}){0,3}$`)
	plainDomain = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]{0,252}$`)
)

// Envelope is what the site says of every message.
type Envelope struct {
	from   *mail.Address // nil leaves it to the mailer
	domain string        // empty for local delivery
}

// NewEnvelope checks --from and --domain, either of which may be empty.
func NewEnvelope(from, domain string) (e Envelope, err error) {
	if domain != "" && !plainDomain.MatchString(domain) {
		return e, fmt.Errorf("--domain %q: want a name such as example.org", domain)
	}
	e.domain = domain
	if from != "" {
		e.from, err = mail.ParseAddress(from)
	}
	if err != nil {
		return e, fmt.Errorf("--from %q: want one address, such as 'HPC team <hpc@example.org>'", from)
	}
	return e, nil
}

// CanAddress is false for a user whose name is no login, such as a namespace of Kubernetes.
func CanAddress(user string) bool { return plainLogin.MatchString(user) }

// Message has the line ends that sendmail takes. Its headers hold no user's text but a plain login.
func (e Envelope) Message(digest report.UserDigest, now time.Time) ([]byte, error) {
	var message bytes.Buffer
	header := func(name, value string) { message.WriteString(name + ": " + value + "\n") }
	if e.from != nil {
		header("From", e.from.String())
	}
	if CanAddress(digest.User) && e.domain != "" {
		header("To", digest.User+"@"+e.domain)
	} else if CanAddress(digest.User) {
		header("To", digest.User)
	}
	header("Subject", mime.QEncoding.Encode("utf-8", fmt.Sprintf("Your GPU jobs lost %s of %s GPU-hours",
		text.Hours(digest.Total.LostGPUSeconds), text.Hours(digest.Total.GPUSeconds))))
	header("Date", now.Format(time.RFC1123Z))
	header("Auto-Submitted", "auto-generated")
	header("MIME-Version", "1.0")
	header("Content-Type", "text/plain; charset=utf-8")
	header("Content-Transfer-Encoding", "8bit")
	message.WriteByte('\n')
	err := render.UserDigest(&message, digest)
	return message.Bytes(), err
}

// Write puts a file for each digest in a directory, and adds the runs of those that it wrote to the history.
func (e Envelope) Write(dir string, digests []report.UserDigest, history *History) (paths []string, err error) {
	for _, digest := range digests {
		var message []byte
		path := filepath.Join(dir, fileName(digest))
		message, err = e.Message(digest, time.Now())
		if err == nil {
			err = atomicfile.Write(path, message, 0o600)
		}
		if err != nil {
			break
		}
		history.add(digest.Covered)
		paths = append(paths, path)
	}
	if len(paths) > 0 {
		err = errors.Join(err, history.save())
	}
	return paths, err
}

// fileName depends on the runs, so a repeat after a crash replaces its message, and a later digest leaves it alone.
func fileName(digest report.UserDigest) string {
	hash := sha256.New()
	for _, entry := range digest.Covered {
		_, _ = fmt.Fprintln(hash, entry.ID, entry.From)
	}
	return fmt.Sprintf("%s-%x.eml", store.SafeName(digest.User), hash.Sum(nil)[:4])
}
