package remote

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	hidden = "***"
	// keptSecrets covers the requests in flight when credentials are renewed.
	keptSecrets = 12
)

// secrets are what has been sent to a server, which may quote them in its errors.
type secrets struct {
	mutex  sync.Mutex
	values []string
}

func (s *secrets) add(values ...string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, value := range values {
		if value != "" {
			s.values = append(slices.DeleteFunc(s.values, func(old string) bool { return old == value }), value)
		}
	}
	s.values = s.values[max(0, len(s.values)-keptSecrets):]
}

func (s *secrets) hideIn(failure *Error) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	message := failure.message
	// Longest first, as one may hold another.
	for _, value := range slices.SortedFunc(slices.Values(s.values), func(a, b string) int { return len(b) - len(a) }) {
		message = strings.ReplaceAll(message, value, hidden)
	}
	return &Error{failure.Kind, message}
}

var (
	urlLogin = regexp.MustCompile(`(?s)^([^/]*://)[^/]*:.*@`)
	urlQuery = regexp.MustCompile(`(?s)^([^/]*://[^?]*\?).*`)
)

// Masked is an address without the password or query that someone may have put in it.
func Masked(address string) string {
	return urlQuery.ReplaceAllString(urlLogin.ReplaceAllString(address, "${1}"+hidden+"@"), "${1}"+hidden)
}
