package pull

import (
	"slices"
	"strings"
	"testing"
)

func TestAddresses(t *testing.T) {
	for address, want := range map[string]sshAddress{
		"n1:/data":                   {host: "n1", dir: "/data"},
		"n1:":                        {host: "n1", dir: defaultRemoteDir},
		"ada@n1.example:~/my runs":   {user: "ada", host: "n1.example", dir: "./my runs"},
		"ada@corp@n1:a@b:c":          {user: "ada@corp", host: "n1", dir: "a@b:c"},
		"n1:-rf $(x)":                {host: "n1", dir: "-rf $(x)"},
		"ada@[fe80::1%eth0]:/d":      {user: "ada", host: "fe80::1%eth0", dir: "/d"},
		"ssh://ada@n1:2222/a%20b":    {user: "ada", host: "n1", port: "2222", dir: "/a b"},
		"sftp://[::1]/~/runs":        {host: "::1", dir: "./runs"},
		"ssh://n1":                   {host: "n1", dir: defaultRemoteDir},
		"n1:/copy/of/s3://something": {host: "n1", dir: "/copy/of/s3://something"},
	} {
		if got, err := ParseAddress(address); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", address, got, err, want)
		}
	}
}

var badAddresses = map[string]string{
	"": "want [USER@]HOST:DIR", "n1": `"n1:"`, "./store": "--dir", "/a/b:c": "--dir", ":/d": "not a host name",
	"-oProxyCommand=x:/d": "not a host name", "ada@-v:/d": "not a host name", "[-v]:/d": "not a host name",
	"ssh://-v/d": "not a host name",
	"a b:/d":     "not a host name", "$(x):/d": "not a host name", "n1\n:/d": "not a host name",
	"-v@n1:/d": "user name", "`x`@n1:/d": "user name", "ssh://%2Dv@n1/d": "user name",
	"ssh://ada:secret@n1/d": "password", "ssh://n1:99999/d": "port", "ssh://n1/a#b": "percent-encoded",
	"n1:~bob/d": "whole path", "gopher://n1/d": "gopher:// is not supported",
}

func TestBadAddresses(t *testing.T) {
	for address, want := range badAddresses {
		if _, err := ParseAddress(address); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", address, err, want)
		}
	}
}

func FuzzAddressIsNeverAnOption(f *testing.F) {
	f.Add("ada@n1:/d")
	for address := range badAddresses {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		parsed, _ := ParseAddress(address)
		a, ok := parsed.(sshAddress)
		if !ok {
			return
		}
		args := a.arguments(nil)
		if !slices.Equal(args[len(args)-3:], []string{"--", a.host, "sftp"}) || a.host[0] == '-' ||
			strings.HasPrefix(a.user, "-") ||
			strings.ContainsAny(a.user+a.host+a.port, " \t\n'\"`$;&|<>(){}\\*?") {
			t.Errorf("%q gives %q", address, args)
		}
	})
}
