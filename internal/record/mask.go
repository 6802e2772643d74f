package record

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"sync"
)

const (
	masked          = "***"
	maxCommandBytes = 8 << 10
	// maxScannedBytes leaves room for what masking takes out of a long command.
	maxScannedBytes = 8 * maxCommandBytes

	checksumMark  = " #"
	checksumBytes = 3
	// checksumRounds takes some milliseconds, which slows the guessing of a secret from its checksum.
	checksumRounds = 20_000
)

// Mask replaces the secrets in all that users wrote. It changes no slice or map in place,
// and a second call changes nothing.
func (f *Facts) Mask() {
	for _, name := range []*string{&f.RunName, &f.JobName, &f.JobID, &f.PodName, &f.PodGroup} {
		*name = MaskName(*name)
	}
	if len(f.Command) > 0 {
		f.Command = MaskCommand(f.Command)
	}
	f.Labels = MaskLabels(f.Labels)
	f.Choice.Reason = MaskText(f.Choice.Reason)
	f.Choice.Variables = maskMap(f.Choice.Variables, func(key, value string) (string, string) {
		return key, MaskText(value)
	})
	if f.End != nil {
		f.End = f.End.masked()
	}
	f.Events = slices.Clone(f.Events)
	for i := range f.Events {
		f.Events[i].mask()
	}
}

// MaskPhases replaces the secrets in the phases' names, in place.
func MaskPhases(phases []Phase) {
	for i := range phases {
		phases[i].Name = MaskText(phases[i].Name)
	}
}

// MaskText replaces the secrets in free text or a script.
func MaskText(text string) string {
	return replaceSecrets(text, secretsInText(text, false))
}

// MaskName is MaskText for a name that identifies a run. A name that had a secret gains a checksum,
// so that two which differ only in their secrets still differ.
func MaskName(name string) string {
	safe := MaskText(name)
	if safe == name || isMaskedName(name) {
		return name
	}
	return safe + checksumMark + checksum(name)
}

func isMaskedName(name string) bool {
	at := len(name) - len(checksumMark) - hex.EncodedLen(checksumBytes)
	if at < 0 {
		return false
	}
	sum, marked := strings.CutPrefix(name[at:], checksumMark)
	_, err := hex.DecodeString(sum)
	return marked && err == nil && strings.Contains(name, masked)
}

// checksums spares a reader the work for each rank of a run that was stored unmasked.
var checksums sync.Map

func checksum(name string) string {
	if sum, known := checksums.Load(name); known {
		text, _ := sum.(string)
		return text
	}
	// It fails only for a salt or a length that is out of range.
	key, _ := pbkdf2.Key(sha256.New, name, []byte("gpuwrap masked name"), checksumRounds, sha256.Size)
	sum := hex.EncodeToString(key[:min(len(key), checksumBytes)])
	checksums.Store(name, sum)
	return sum
}

// MaskLabel returns a label as it is stored.
func MaskLabel(key, value string) (safeKey, safeValue string) {
	level := secrecyOf(key)
	if strings.EqualFold(key, "key") { // labels are themselves keys and values, so this name says little
		level = secretIfRandom
	}
	if level.hides(value) {
		return MaskText(key), masked
	}
	return MaskText(key), MaskText(value)
}

// MaskLabels returns labels as they are stored.
func MaskLabels(labels map[string]string) map[string]string { return maskMap(labels, MaskLabel) }

func maskMap(entries map[string]string, mask func(key, value string) (string, string)) map[string]string {
	if len(entries) == 0 {
		return entries
	}
	out := make(map[string]string, len(entries))
	for key, value := range entries {
		key, value = mask(key, value)
		out[key] = value
	}
	return out
}

// MaskCommand returns a command line fit to store: its secrets are replaced, and a very long line is cut.
func MaskCommand(args []string) []string {
	args = cutCommand(args, maxScannedBytes)
	words := make([]word, len(args))
	for i, arg := range args {
		words[i] = word{text: arg}
	}
	hidden := secretWords(words)
	out := make([]string, len(args))
	for i, arg := range args {
		secrets := secretsInText(arg, !isScript(args, i))
		if from, isSecret := hidden[i]; isSecret {
			secrets = append(secrets, extent{from, len(arg)})
		}
		out[i] = strings.ToValidUTF8(replaceSecrets(arg, secrets), "\uFFFD")
	}
	return cutCommand(out, maxCommandBytes)
}

func cutCommand(args []string, room int) []string {
	for i, arg := range args {
		if len(arg) >= room {
			kept := strings.TrimSuffix(strings.ToValidUTF8(arg[:room], ""), "…")
			return append(slices.Clone(args[:i]), kept+"…")
		}
		room -= len(arg) + 1
	}
	return args
}

// extent is the bytes of a text from one offset up to another.
type extent struct{ from, to int }

func replaceSecrets(text string, secrets []extent) string {
	if len(secrets) == 0 {
		return text
	}
	slices.SortFunc(secrets, func(a, b extent) int { return a.from - b.from })
	var out strings.Builder
	done := 0
	for i, secret := range secrets {
		if i == 0 || secret.from > done {
			out.WriteString(text[done:secret.from])
			out.WriteString(masked)
		}
		done = max(done, secret.to)
	}
	return out.String() + text[done:]
}

// secretsInText finds secrets of every form. In a single value, such as one argument, spaces do not end a secret.
func secretsInText(text string, isSingleValue bool) []extent {
	secrets := serviceTokens(text)
	if strings.ContainsAny(text, "=:") {
		secrets = append(secrets, assignedSecrets(text, isSingleValue)...)
	}
	if strings.ContainsAny(text, "@/") {
		secrets = append(secrets, secretsInURLs(text)...)
	}
	if strings.ContainsAny(text, " \t\n(,") {
		secrets = append(secrets, secretsInScript(text, 0)...)
	}
	return secrets
}
