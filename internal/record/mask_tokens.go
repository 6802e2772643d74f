package record

import "strings"

// tokenFormat is how a service's tokens begin, and what follows.
type tokenFormat struct {
	prefix   string
	shortest int             // of what follows the prefix
	inToken  func(byte) bool // the bytes that may follow it
	// mustLookRandom is set where the prefix also begins ordinary names, as in sk-learn-baseline-sweep.
	mustLookRandom bool
}

func isBase64URL(c byte) bool { return isWordByte(c) || c == '-' }
func isBase64(c byte) bool    { return isBase64URL(c) || c == '+' || c == '/' || c == '=' }
func isKeyID(c byte) bool     { return isUpper(c) || isDigit(c) }

// tokenFormats is indexed by a prefix's first byte.
var tokenFormats = func() (formats [256][]tokenFormat) {
	add := func(prefixes string, shortest int, inToken func(byte) bool, mustLookRandom bool) {
		for prefix := range strings.FieldsSeq(prefixes) {
			formats[prefix[0]] = append(formats[prefix[0]], tokenFormat{prefix, shortest, inToken, mustLookRandom})
		}
	}
	// Hugging Face, Groq, Replicate, RunPod, npm, Databricks, Perplexity, Notion.
	add("hf_ api_org_ gsk_ r8_ rpa_ npm_ dapi pplx- ntn_", 16, isAlphanumeric, true)
	// OpenAI and Anthropic, xAI, LangSmith, Pinecone, Together, Modal, Docker, PyPI, Tailscale, Grafana, Stripe.
	add("sk- xai- lsv2_ pcsk_ tgp_v1_ ak- as- pypi- tskey- glsa_ sk_live_ sk_test_ rk_live_", 16, isBase64URL, true)
	// GitHub.
	add("ghp_ gho_ ghu_ ghs_ ghr_", 16, isWordByte, false)
	// NVIDIA, Weights & Biases, GitHub, GitLab, Docker, Slack, Google, OpenShift, DigitalOcean, age.
	add(`nvapi- wandb_v1_ github_pat_ glpat- gldt- glrt- glptt- glcbt- dckr_pat_ xoxa- xoxb- xoxe- xoxp- xoxr- xoxs-
		xapp-1- GOCSPX- sha256~ dop_v1_ doo_v1_ AGE-SECRET-KEY-`, 6, isBase64URL, false)
	// Google's API keys and access tokens, Vault, SendGrid, Doppler.
	add("AIza", 30, isBase64URL, false)
	add("ya29. hvs. hvb. SG. dp.pt. dp.st.", 20, isNameByte, true)
	// AWS's key ids and Bedrock's keys, Grafana Cloud, Sentry, Artifactory.
	add("AKIA ASIA ABIA ACCA", 16, isKeyID, false)
	add("ABSK bedrock-api-key- glc_ sntrys_ sntryu_ AKCp cmVmd", 32, isBase64, true)
	return formats
}()

// serviceTokens finds the secrets that are known by their own form.
func serviceTokens(text string) (secrets []extent) {
	for i := 0; i < len(text); i = runEnd(text, i, isAlphanumeric) + 1 {
		if end := tokenEnd(text, i); end > i {
			secrets = append(secrets, extent{i, end})
			i = end
		}
	}
	return append(secrets, privateKeys(text)...)
}

// tokenEnd is start itself if no token starts there.
func tokenEnd(text string, start int) int {
	if strings.HasPrefix(text[start:], "eyJ") {
		return encodedJSONEnd(text, start)
	}
	for _, format := range tokenFormats[text[start]] {
		if !strings.HasPrefix(text[start:], format.prefix) {
			continue
		}
		from := start + len(format.prefix)
		end := runEnd(upToJudged(text, from), from, format.inToken)
		if end-from >= format.shortest && (!format.mustLookRandom || looksRandom(text[from:end])) {
			return runEnd(text, end, format.inToken)
		}
	}
	return start
}

// encodedJSONEnd takes a JSON Web Token, or the JSON in base64 that Neptune and Grafana issue.
func encodedJSONEnd(text string, start int) int {
	header := runEnd(upToJudged(text, start), start, isBase64URL)
	if strings.HasPrefix(text[header:], ".") || header == len(upToJudged(text, start)) && header < len(text) {
		return runEnd(text, header, func(c byte) bool { return isBase64(c) || c == '.' })
	}
	if strings.HasPrefix(text[start:], "eyJhcGlf") || strings.HasPrefix(text[start:], "eyJrIjoi") {
		return runEnd(text, start, isBase64)
	}
	return start
}

// privateKeys finds the bodies of PEM keys.
func privateKeys(text string) (secrets []extent) {
	const heading, footing = "PRIVATE KEY", "-----END"
	for from := 0; ; {
		at := strings.Index(text[from:], heading)
		if at < 0 {
			return secrets
		}
		from += at + len(heading)
		rest, isKey := strings.CutPrefix(strings.TrimPrefix(text[from:], " BLOCK"), "-----")
		if !isKey {
			continue
		}
		body, after, _ := strings.Cut(rest, footing)
		start := len(text) - len(rest)
		secrets = append(secrets, extent{start, start + len(body)})
		_, after, _ = strings.Cut(after, heading)
		from = len(text) - len(after)
	}
}
