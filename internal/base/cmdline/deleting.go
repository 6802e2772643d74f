package cmdline

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// ErrNoAge is text that is not an age at all.
var ErrNoAge = errors.New("want an age such as 7d, 12h or 90min; give months and years in days, such as 90d or 365d")

// clockAge has hours or seconds, beside which m can only be minutes. 3ms is not one: it may mean months.
var clockAge = regexp.MustCompile(`^([\d.]+h([\d.]+m)?|([\d.]+h)?([\d.]+m)?[\d.]+s)$`)

// ParseAge reads the age at which data is deleted. It refuses what could be taken in two ways.
func ParseAge(value string) (time.Duration, error) {
	parts := regexp.MustCompile(`^(\d+(?:\.\d+)?)(|m|M|min|d|w)$`).FindStringSubmatch(value)
	if parts == nil {
		age, err := time.ParseDuration(value)
		if err != nil || !clockAge.MatchString(value) {
			return 0, ErrNoAge
		}
		return age, nil
	}
	number, unit := parts[1], parts[2]
	count, _ := strconv.ParseFloat(number, 64)
	switch unit {
	case "":
		return 0, fmt.Errorf("it has no unit; write %[1]sd for days, %[1]sh for hours or %[1]ss for seconds", number)
	case "m", "M":
		days := strconv.FormatFloat(count*30, 'f', -1, 64)
		return 0, fmt.Errorf("%s is ambiguous; write %sd for months, or %smin for minutes", unit, days, number)
	}
	const day, longest = 24 * time.Hour, 200 * 365 * 24 * time.Hour
	age := count * float64(map[string]time.Duration{"min": time.Minute, "d": day, "w": 7 * day}[unit])
	if age > float64(longest) {
		return 0, errors.New("it is over 200 years")
	}
	return time.Duration(age), nil
}

// YesFlag gives in advance the answer that Confirm asks for.
func YesFlag() cli.Flag {
	return &cli.BoolFlag{
		Name: "yes", Usage: "delete without asking, even if that takes nearly all", DisableDefaultText: true,
	}
}

// Confirm asks on the terminal whether to delete what a statement describes. With no terminal it refuses.
func Confirm(ctx context.Context, program, statement string) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stderr.Fd())) {
		return Unconfirmed(statement)
	}
	fmt.Fprintf(os.Stderr, "%s: %s. Delete them? [y/N] ", program, text.Printable(statement))
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("nothing was deleted")
		}
		return nil
	}
}

// Unconfirmed is the refusal to delete what a statement describes.
func Unconfirmed(statement string) error {
	return fmt.Errorf("%s. That is nearly all, so nothing was deleted; to confirm it, add --yes", statement)
}
