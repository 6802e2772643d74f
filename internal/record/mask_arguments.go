package record

import (
	"path"
	"slices"
	"strings"
)

// passwordOption is a program's option for a password, where its name does not say so.
type passwordOption struct {
	name string
	// attachedOnly is set where the option alone asks for the password, and the next word is something else.
	attachedOnly bool
}

// passwordOptions go by a program, or by the subcommand that docker, podman, helm, az and others share.
var passwordOptions = func() map[string]passwordOption {
	options := map[string]passwordOption{}
	add := func(programs string, option passwordOption) {
		for program := range strings.FieldsSeq(programs) {
			options[program] = option
		}
	}
	add("sshpass login mongo mongosh mongodump mongorestore mongoexport mongoimport twine cqlsh",
		passwordOption{name: "-p"})
	add("mysql mysqldump mysqladmin mysqlimport mariadb mariadb-dump 7z 7za rar unrar", passwordOption{"-p", true})
	add("redis-cli valkey-cli", passwordOption{name: "-a"})
	//nolint:misspell // a program's name
	add("zip unzip ipmitool sqlcmd bcp mosquitto_pub mosquitto_sub", passwordOption{name: "-P"})
	add("ldapsearch ldapadd ldapmodify ldapwhoami", passwordOption{name: "-w"})
	add("openssl", passwordOption{name: "-k"})
	return options
}()

var (
	// keyLogins take a key as the argument of their login command.
	keyLogins = setOf("wandb swanlab vault huggingface_hub")
	// setters are followed by names and values as separate words.
	setters = setOf(`set setenv config configure modify login --set --opts --opt --options --cfg-options --override
		--overrides --param --conf`)
	// userOptions take USER:PASSWORD.
	userOptions = setOf("-u -U --user --proxy-user --username")
	// containerTools have a --user that takes USER:GROUP.
	containerTools = setOf("docker podman nerdctl buildah")
	// stdinOptions and stdinReaders take a secret on standard input.
	stdinOptions = setOf("--password-stdin --with-token --passphrase-fd --token-stdin --stdin-password")
	stdinReaders = setOf("login kinit passwd chpasswd sshpass")
	separators   = setOf("; ;; & && | ||")
)

// secretWords finds the words that are secrets because of the words around them.
// It maps the place of each to the offset in it at which the secret starts.
func secretWords(words []word) map[int]int {
	s := argumentScan{words: words}
	previous := extent{}
	for start := 0; start < len(words); {
		end := start
		for end < len(words) && !separators[words[end].text] && words[end].text != "\n" {
			end++
		}
		command := extent{start, end}
		s.scanCommand(command)
		if s.readsSecret(command) {
			s.hideInput(command, previous)
		}
		if end > start {
			previous = command
		}
		start = end + 1
	}
	return s.hidden
}

// argumentScan has extents that count words.
type argumentScan struct {
	words  []word
	hidden map[int]int
}

// commandState is what the earlier words of one command have shown.
type commandState struct {
	password    passwordOption
	program     string // the one that has that option
	afterSetter bool
	inContainer bool
	inCurl      bool
	loginKey    secrecy // of the arguments of a login command
}

func (s *argumentScan) hide(i, from int, level secrecy) {
	if !level.hides(unquote(s.words[i].text[from:])) {
		return
	}
	if s.hidden == nil {
		s.hidden = map[int]int{}
	}
	s.hidden[i] = from
}

func (s *argumentScan) scanCommand(command extent) {
	var state commandState
	for i := command.from; i < command.to; i++ {
		text := s.words[i].text
		hasNext := i+1 < command.to && !strings.HasPrefix(s.words[i+1].text, "--") && !isRedirection(s.words[i+1].text)
		_, isHidden := s.hidden[i]
		switch {
		case isHidden:
		case strings.HasPrefix(text, "-"):
			s.scanOption(&state, i, hasNext)
		default:
			s.scanOperand(&state, i, hasNext)
		}
		state.afterSetter = state.afterSetter || setters[text]
	}
}

func isRedirection(text string) bool { return text != "" && strings.Trim(text, "<>") == "" }

func (s *argumentScan) scanOption(state *commandState, i int, hasNext bool) {
	text := s.words[i].text
	name, _, hasValue := strings.Cut(text, "=")
	password := state.password
	switch {
	case text == password.name:
		if hasNext && !password.attachedOnly {
			s.hide(i+1, 0, secretAlways)
		}
	case password.name != "" && strings.HasPrefix(text, password.name) && state.program != "openssl":
		s.hide(i, len(password.name), secretAlways)
	case state.inContainer && userOptions[name]:
	case userOptions[name] && hasValue, state.inCurl && strings.HasPrefix(text, "-u") && len(text) > len("-u"):
		s.hideAfterUser(i)
	case !hasNext:
	case userOptions[text], state.inCurl && text[1:] != "" && text[1] != '-' && strings.HasSuffix(text, "u"):
		s.hideAfterUser(i + 1)
	case state.inCurl && text == "-b" && strings.Contains(s.words[i+1].text, "="):
		s.hide(i+1, 0, secretAlways)
	case runEnd(text, 0, isNameByte) == len(text):
		s.hide(i+1, 0, secrecyOf(text))
	}
}

// hideAfterUser hides the rest of USER:PASSWORD, or of Samba's USER%PASSWORD.
func (s *argumentScan) hideAfterUser(i int) {
	text := s.words[i].text
	at := strings.IndexAny(text, ":%")
	isIDs := at > 0 && isDigit(text[at-1]) && runEnd(text, at+1, isDigit) == len(text) &&
		(runStart(text, at, isDigit) == 0 || text[runStart(text, at, isDigit)-1] == '=')
	if at >= 0 && !isIDs && !strings.HasPrefix(text[at:], "://") {
		s.hide(i, at+1, secretAlways)
	}
}

func (s *argumentScan) scanOperand(state *commandState, i int, hasNext bool) {
	text := s.words[i].text
	program := text[strings.LastIndexAny(text, "/=`")+1:]
	if i > 0 && s.words[i-1].text == "ssh" { // a host, which may well be called login
		return
	}
	if state.loginKey != public && !strings.ContainsAny(text, ":=<>") && !s.isOptionValue(i) {
		s.hide(i, 0, state.loginKey)
	}
	if option, known := passwordOptions[program]; known {
		state.password, state.program = option, program
	} else if state.program == "sshpass" && !s.isOptionValue(i) || program == "ssh" {
		state.password, state.program = passwordOption{}, "" // the -p of the command that it runs is a port
	}
	state.inCurl = state.inCurl || program == "curl"
	state.inContainer = !state.inCurl && (state.inContainer || containerTools[program])
	module, function := path.Split(strings.ReplaceAll(program, ".", "/"))
	switch {
	case function == "login" && (keyLogins[path.Base(module)] || i > 0 && keyLogins[path.Base(s.words[i-1].text)]):
		state.loginKey = secretAlways
	case function == "login":
		state.loginKey = secretIfRandom
	case function == "setdefault" || function == "putenv":
		state.afterSetter = true
	case text == "alias" && i > 0 && path.Base(s.words[i-1].text) == "mc":
		s.hideAfterEndpoint(i)
	case hasNext && strings.EqualFold(text, "bearer"):
		s.hide(i+1, 0, secretAlways)
	case hasNext && !strings.HasPrefix(s.words[i+1].text, "-") && s.words[i+1].text != "=":
		s.hide(i+1, 0, secrecyOfSetting(text, state.afterSetter))
	}
}

// isOptionValue knows the options of login commands and of sshpass that take a value other than the secret.
func (s *argumentScan) isOptionValue(i int) bool {
	return i > 0 &&
		slices.Contains([]string{"--host", "-h", "-u", "--username", "-f", "-d", "-P", ">", ">>", "<", "<<"},
			s.words[i-1].text)
}

// hideAfterEndpoint hides the last word of: mc alias set NAME URL ACCESS_KEY SECRET_KEY.
func (s *argumentScan) hideAfterEndpoint(alias int) {
	if last := alias + 5; last < len(s.words) && strings.Contains(s.words[alias+3].text, "://") {
		s.hide(last, 0, secretAlways)
	}
}

// secrecyOfSetting judges a word with no dashes before it, which may name the next one, as in: --opts WANDB.KEY VALUE.
func secrecyOfSetting(text string, afterSetter bool) secrecy {
	name := text[strings.LastIndexByte(text, ':')+1:]
	if runEnd(name, 0, isNameByte) < len(name) {
		return public
	}
	level := secrecyOf(name)
	isConfigPath := strings.Contains(name, ".") && !fileExtensions[path.Ext(name)]
	if afterSetter || isConfigPath || name == "authtoken" || name == "add-authtoken" {
		return level
	}
	return min(level, secretIfRandom)
}

// readsSecret reports whether a command takes a secret on its standard input.
func (s *argumentScan) readsSecret(command extent) bool {
	words := s.words[command.from:command.to]
	for i, w := range words {
		if stdinOptions[w.text] || stdinReaders[w.text] || w.text == "-S" && i > 0 && words[i-1].text == "sudo" {
			return true
		}
		isFile := i > 0 && strings.HasPrefix(words[i-1].text, ">")
		if isFile && secrecyOf(strings.TrimSuffix(path.Base(w.text), ".txt")) > secretIfRandom {
			return true
		}
	}
	return false
}

// hideInput hides what is given to a command by echo, a here-string or a here-document.
func (s *argumentScan) hideInput(command, previous extent) {
	if previous.to > previous.from && s.words[previous.to].text == "|" {
		s.hideEchoed(previous)
	}
	s.hideEchoed(command)
	for i := command.from; i+1 < command.to; i++ {
		switch s.words[i].text {
		case "<<<":
			s.hide(i+1, 0, secretAlways)
		case "<<":
			delimiter := unquote(strings.TrimPrefix(s.words[i+1].text, "-"))
			for j := command.to; j < len(s.words) && s.words[j].text != delimiter; j++ {
				if s.words[j].text != "\n" {
					s.hide(j, 0, secretAlways)
				}
			}
		}
	}
}

func (s *argumentScan) hideEchoed(command extent) {
	program := ""
	for i := command.from; i < command.to; i++ {
		text := s.words[i].text
		switch {
		case program == "" && (path.Base(text) == "echo" || path.Base(text) == "printf"):
			program = path.Base(text)
		case program == "", text == "-n", text == "-e", program == "printf" && strings.HasPrefix(text, "%s"):
		case isRedirection(text):
			return
		default:
			s.hide(i, 0, secretAlways)
		}
	}
}
