package pull

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// defaultRemoteDir is gpuwrap's default store. SFTP starts in the home directory.
const defaultRemoteDir = ".local/share/gpuwrap"

// ssh puts both into the shell commands of ProxyCommand and Match, so neither may mean anything to a shell.
var (
	plainHost = regexp.MustCompile(`^[\pL\pN_:][\pL\pN_.:%+-]*$`)
	plainUser = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@+-]*$`)
	scpForm   = regexp.MustCompile(`(?s)^(?:([^:/]*)@)?(?:\[([^\]]*)\]|([^:/]*)):(.*)$`)
)

type sshAddress struct {
	user, host, port string
	dir              string
}

// parseSCP reads [USER@]HOST:[DIR], with an IPv6 address in brackets.
func parseSCP(address string) (Address, error) {
	match := scpForm.FindStringSubmatch(address)
	switch {
	case match != nil:
		return checked(sshAddress{user: match[1], host: match[2] + match[3], dir: match[4]})
	case address == "" || strings.Contains(address, "/") || address[0] == '.' || address[0] == '-':
		return nil, errors.New("want [USER@]HOST:DIR. To read a store on this machine, use: gpureport list --dir DIR")
	default:
		return nil, fmt.Errorf("want [USER@]HOST:DIR, or %q for that host's default store", address+":")
	}
}

// parseSSHURL reads ssh://[USER@]HOST[:PORT][/DIR], where /~/ is the home directory.
func parseSSHURL(address string) (Address, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.RawQuery != "" || parsed.Fragment != "" {
		return nil, errors.New("want ssh://[USER@]HOST[:PORT]/DIR, with %, ? and # in DIR percent-encoded")
	}
	if _, given := parsed.User.Password(); given {
		return nil, errors.New("leave out the password; ssh asks for it")
	}
	if port, err := strconv.ParseUint(parsed.Port(), 10, 16); parsed.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("the port must be from 1 to 65535")
	}
	dir := parsed.Path
	if strings.HasPrefix(dir, "/~") {
		dir = dir[1:]
	}
	return checked(sshAddress{user: parsed.User.Username(), host: parsed.Hostname(), port: parsed.Port(), dir: dir})
}

func checked(a sshAddress) (Address, error) {
	switch {
	case !plainHost.MatchString(a.host):
		return nil, fmt.Errorf("%q is not a host name; give ssh's options with --ssh-option or --ssh", a.host)
	case a.user != "" && !plainUser.MatchString(a.user):
		return nil, fmt.Errorf("%q is not a plain user name; give it with --ssh-option User=NAME", a.user)
	case a.dir == "~" || strings.HasPrefix(a.dir, "~/"):
		a.dir = "." + a.dir[1:]
	case strings.HasPrefix(a.dir, "~"):
		return nil, errors.New("SFTP cannot find another user's home; give the whole path")
	}
	a.dir = cmp.Or(a.dir, defaultRemoteDir)
	return a, nil
}

// arguments follow the user's own, because ssh keeps the first value of each option.
func (a sshAddress) arguments(options []string) (args []string) {
	if a.user != "" {
		args = append(args, "-l", a.user)
	}
	if a.port != "" {
		args = append(args, "-p", a.port)
	}
	for _, option := range options {
		args = append(args, "-o", option)
	}
	// As in sftp: these settings are meant for logins, and would break or expose a copy.
	for _, option := range []string{
		"RequestTTY=no", "RemoteCommand=none", "PermitLocalCommand=no", "ClearAllForwardings=yes",
		"ForwardAgent=no", "ForwardX11=no",
	} {
		args = append(args, "-o", option)
	}
	return append(args, "-s", "--", a.host, "sftp")
}
