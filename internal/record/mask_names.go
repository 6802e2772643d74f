package record

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// secrecy is what a name says of its value.
type secrecy int

const (
	public         secrecy = iota
	secretIfRandom         // --sort_key, --token_budget
	secretIfText           // --key, --hub_token: all but a small number
	secretAlways           // --password, --api_key
)

type wordSet map[string]bool

func setOf(words string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var (
	// secretNouns mean a secret wherever they stand in a name. They may end a longer word, as in PGPASSWORD.
	secretNouns = []string{"password", "passwords", "passwd", "passphrase", "secret", "secrets", "credential",
		"credentials", "creds", "authorization", "webhook"}
	// mixedNouns have other meanings in machine learning. These too may end a longer word.
	mixedNouns = []string{"token", "tokens", "key", "keys", "pass", "pwd", "auth"}
	// mixedWords are like them, but only as whole words.
	mixedWords = setOf("pw pat sig signature cookie cookies jwt sas bearer")

	// secretQualifiers, before a mixed noun, make it a secret.
	secretQualifiers = setOf(`access account admin anthropic api app auth aws azure bearer bot client comet db deploy
		encryption gh github gitlab hf hub huggingface license master neptune ngc oauth openai private refresh root
		sas security service session shared signing slack ssh subscription vault wandb`)
	// plainQualifiers, before a mixed noun, give it another meaning.
	plainQualifiers = setOf(
		`action added answer ask attn audio backward band begin blank bos by cache caption chat chosen
		class cls col column com completion cond config content context data dataset dedup dict disable doc don embed
		embedding enable end eod eol eos eot eval feature field file filter first force foreign forward glob group high
		hoc hot id idempotency ignore image img index init initializer input instance instruction item join json label
		last latent layer length lookup loss low mask max message messages meta metadata metric min model mon monitor
		multi n new next no null num object obs old one output pad padding param partition per placeholder prefix
		primary prng prompt pub public query question random reference regex register rejected response reward rng
		routing row sample score second seed sep shard single skip sort source special split src start state stop sub
		suffix system target task text tgt think time topology total train tur two unique unk
		use val value video weight`)
	// descriptors, at the end of a name, say that the value is about a secret: where it is, or what kind.
	descriptors = setOf(
		`arn backend budget cache cfg column command conf count csv dim dir directory dropout enabled env
		expiry fd field file filename files format header heads helper id ids index json jsonl len length level limit
		list lr manager method mode name names parquet path pem policy port prefix prob project prompt provider pt py
		rate ratio ref region scheme sh size sock socket source stdin store timeout toml ttl txt type user username
		var version weight yaml yml`)

	plainValues    = setOf("true false none null nil yes no on off auto")
	fileExtensions = setOf(".json .pem .key .txt .yaml .yml .toml .ini .cfg .conf .env .crt .p12 .pub")
)

// secrecyOf judges the name of an option, variable, label or field by its words.
func secrecyOf(name string) secrecy {
	if name == "PWD" {
		return public
	}
	var room [8]string
	words := appendNameWords(room[:0], name)
	level := public
	for i := range words {
		level = max(level, secrecyOfWord(words, i))
	}
	if level > secretIfRandom && descriptors[words[len(words)-1]] {
		return secretIfRandom
	}
	return level
}

func secrecyOfWord(words []string, i int) secrecy {
	qualifier, noun := splitNoun(words[i])
	if noun == "" {
		return public
	}
	if qualifier == "" && i > 0 {
		qualifier = words[i-1]
	}
	isLast, isPlural := i == len(words)-1, noun == "tokens" || noun == "keys"
	switch {
	case qualifier == "no" || qualifier == "ask":
		return secretIfRandom
	case slices.Contains(secretNouns, noun):
		return secretAlways
	case secretQualifiers[qualifier] && !isPlural && (isLast || noun == "key"):
		return secretAlways
	case secretQualifiers[qualifier]:
		return secretIfText
	case isLast && !isPlural && !plainQualifiers[qualifier]:
		return secretIfText
	default:
		return secretIfRandom
	}
}

// splitNoun splits "apikey" into "api" and "key". The noun is empty if the word names no secret.
func splitNoun(word string) (qualifier, noun string) {
	if mixedWords[word] {
		return "", word
	}
	for _, nouns := range [][]string{secretNouns, mixedNouns} {
		for _, noun := range nouns {
			if qualifier, found := strings.CutSuffix(word, noun); found {
				return qualifier, noun
			}
		}
	}
	return "", ""
}

// appendNameWords splits at all but letters, and where a capital follows a small letter. The words are lower case.
func appendNameWords(words []string, name string) []string {
	for i := 0; i < len(name); {
		capitals := runEnd(name, i, isUpper)
		end := runEnd(name, capitals, isLower)
		if end > i {
			words = append(words, strings.ToLower(name[i:end]))
		}
		i = max(end, i+1)
	}
	return words
}

// hides reports whether a value, without its quotes, must be masked.
func (s secrecy) hides(value string) bool {
	switch {
	case s == public, value == "", plainValues[strings.ToLower(value)], isFileName(value), isVariable(value):
		return false
	case strings.TrimRight(value, `)]},"'\…`) == masked:
		return false
	case s != secretAlways && strings.Contains(value, "/") && hasExtension(value): // such as an object's key
		return false
	case s == secretIfRandom:
		return looksRandom(value)
	case s == secretIfText:
		_, err := strconv.ParseFloat(value, 64)
		return err != nil || len(value) > len("0.001")
	default:
		return true
	}
}

func isFileName(value string) bool {
	return strings.HasPrefix(value, "./") || strings.HasPrefix(value, "~/") ||
		strings.HasPrefix(value, "/") && fileExtensions[path.Ext(value)]
}

func hasExtension(value string) bool {
	extension := path.Ext(value)
	return len(extension) > 1 && len(extension) <= len(".safetensors") &&
		runEnd(extension, 1, isLower) == len(extension)
}

// isVariable is true of $HF_TOKEN and ${X}, but not of a password that starts with a dollar sign.
func isVariable(value string) bool {
	name, found := strings.CutPrefix(value, "$")
	if !found {
		return false
	}
	if strings.HasPrefix(name, "{") && strings.HasSuffix(name, "}") {
		return runEnd(name, 1, isWordByte) == len(name)-1
	}
	isUpperSnake := func(c byte) bool { return isUpper(c) || c == '_' }
	return runEnd(name, 0, isUpperSnake) == len(name) && secrecyOf(name) != public
}

// looksRandom is true of a value with a long run of letters and digits that does not read as words.
func looksRandom(value string) bool {
	const shortest = 12
	if strings.HasPrefix(value, "/") || strings.ContainsAny(value, " <") {
		return false
	}
	for i := 0; i < len(value); {
		end := runEnd(value, i, isAlphanumeric)
		if end-i >= shortest && !readsAsWords(value[i:end]) {
			return true
		}
		i = end + 1
	}
	return false
}

// readsAsWords is true of "checkpoints2" and "AutoModelForCausalLM", and of a number.
func readsAsWords(run string) bool {
	const longest = 28
	run = strings.TrimRight(run, "0123456789")
	lower := 0
	for i := range len(run) {
		if isDigit(run[i]) {
			return false
		}
		if isLower(run[i]) {
			lower++
		}
	}
	return len(run) <= longest && 3*lower >= 2*len(run)
}

// runEnd is the offset of the first byte, from start on, that is not of a class.
func runEnd(text string, start int, inClass func(byte) bool) int {
	for start < len(text) && inClass(text[start]) {
		start++
	}
	return start
}

// runStart is the offset at which the bytes of a class before end begin.
func runStart(text string, end int, inClass func(byte) bool) int {
	for end > 0 && inClass(text[end-1]) {
		end--
	}
	return end
}

func isUpper(c byte) bool        { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool        { return 'a' <= c && c <= 'z' }
func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isAlphanumeric(c byte) bool { return isLower(c) || isUpper(c) || isDigit(c) }
func isWordByte(c byte) bool     { return isAlphanumeric(c) || c == '_' }
func isNameByte(c byte) bool     { return isWordByte(c) || c == '-' || c == '.' }
func isQuote(c byte) bool        { return c == '"' || c == '\'' }
func isBlank(c byte) bool        { return c == ' ' || c == '\t' }
func isSpace(c byte) bool        { return isBlank(c) || c == '\n' || c == '\r' }

// byteIn reports whether text has, at an offset, one of some bytes.
func byteIn(text string, at int, bytes string) bool {
	return at >= 0 && at < len(text) && strings.IndexByte(bytes, text[at]) >= 0
}
