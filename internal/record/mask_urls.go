package record

import "strings"

// webhookPaths are followed by the secret of a URL that anyone may post to.
var webhookPaths = []string{
	"hooks.slack.com/services/", "hooks.slack.com/workflows/", "hooks.slack.com/triggers/",
	"discord.com/api/webhooks/", "discordapp.com/api/webhooks/", "webhook.office.com/", "outlook.office.com/webhook/",
	"api.telegram.org/bot", "hooks.zapier.com/hooks/", "/open-apis/bot/v2/hook/", "hc-ping.com/",
}

func isURLByte(c byte) bool { return !isSpace(c) && !isQuote(c) }

// secretsInURLs finds passwords and webhooks. A secret in a query is an assignment like any other.
func secretsInURLs(text string) (secrets []extent) {
	for i := 0; i < len(text); {
		end := runEnd(text, i, isURLByte)
		for _, secret := range secretsInURL(text[i:end]) {
			secrets = append(secrets, extent{i + secret.from, i + secret.to})
		}
		i = end + 1
	}
	return secrets
}

// secretsInURL takes text with no spaces, which may be a list of URLs.
func secretsInURL(text string) (secrets []extent) {
	for _, path := range webhookPaths {
		if _, rest, found := strings.Cut(text, path); found {
			from := len(text) - len(rest)
			to := runEnd(text, from, func(c byte) bool { return strings.IndexByte(`\;&|),`, c) < 0 })
			if to > from {
				secrets = append(secrets, extent{from, to})
			}
		}
	}
	if !strings.Contains(text, "@") {
		return secrets
	}
	parts := strings.Split(text, "://")
	if len(parts) == 1 {
		return append(secrets, bareCredentials(text)...)
	}
	offset := 0
	for i, part := range parts[1:] {
		offset += len(parts[i]) + len("://")
		for _, secret := range credentials(part) {
			secrets = append(secrets, extent{offset + secret.from, offset + secret.to})
		}
	}
	return secrets
}

// credentials takes what follows a scheme. People do not escape their passwords, so one may hold any byte.
func credentials(url string) (secrets []extent) {
	const shortestToken = 20
	url, _, _ = strings.Cut(url, "@sha256:")
	at := strings.IndexByte(url, '@')
	if at < 0 {
		return nil
	}
	user, password, hasPassword := strings.Cut(url[:at], ":")
	if !hasPassword { // the user may be an e-mail address
		authority, _, _ := strings.Cut(url, "/")
		at = max(at, strings.LastIndexByte(authority, '@'))
		user, password, hasPassword = strings.Cut(url[:at], ":")
	}
	if strings.ContainsAny(user, "/[?") || isHostAndPort(user, password) {
		return nil
	}
	if len(user) >= shortestToken && looksRandom(user) || len(user) >= shortestToken && !hasPassword {
		secrets = append(secrets, extent{0, len(user)})
	}
	for {
		host, _, _ := strings.Cut(url[at+1:], "/")
		next := strings.IndexByte(url[at+1:], '@')
		if next < 0 || next > len(host) && strings.ContainsAny(host, ".:") {
			break
		}
		at += 1 + next
	}
	if hasPassword && at > len(user)+1 {
		secrets = append(secrets, extent{len(user) + 1, at})
	}
	return secrets
}

// isHostAndPort tells git.example.com:8443/repo@main from a user and a password.
func isHostAndPort(host, rest string) bool {
	port := runEnd(rest, 0, isDigit)
	return port > 0 && byteIn(rest, port, "/?") && (host == "localhost" || strings.Contains(host, "."))
}

// bareCredentials finds the password of USER:PASSWORD@HOST, as in a proxy's address or a MySQL DSN.
func bareCredentials(text string) []extent {
	at := strings.LastIndexByte(text, '@')
	colon := strings.IndexByte(text[:at], ':')
	host := text[at+1 : runEnd(text, at+1, isNameByte)]
	if colon <= 0 || colon+1 == at || strings.ContainsAny(text[:at], "/{") || host == "sha256" {
		return nil
	}
	if strings.Trim(host, "0123456789") == "" { // Slurm's --signal=B:USR1@60
		return nil
	}
	return []extent{{colon + 1, at}}
}
