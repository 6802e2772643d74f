package record

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMaskCommand(t *testing.T) {
	for command, want := range map[string]string{
		"t|--token|abc|--lr|1":                                "t|--token|***|--lr|1",
		"t|--hf_token=a b|--apiKey=x|-password|-x1":           "t|--hf_token=***|--apiKey=***|-password|***",
		"env|AWS_SECRET_ACCESS_KEY=a/b|PGPASSWORD=x|t":        "env|AWS_SECRET_ACCESS_KEY=***|PGPASSWORD=***|t",
		"env|DB_PASSWORD=two words|t":                         "env|DB_PASSWORD=***|t",
		"t|wandb.api_key=x|model.size=7":                      "t|wandb.api_key=***|model.size=7",
		"sh|-c|A=1 TOKEN='a b' t --secret x --n 2":            "sh|-c|A=1 TOKEN=*** t --secret *** --n 2",
		"sh|-c|t --fast --token x":                            "sh|-c|t --fast --token ***",
		"t|postgres://u:p%40ss@db/x|https://h/?sig=abc":       "t|postgres://u:***@db/x|https://h/?sig=***",
		"curl|-H|Authorization: Bearer abc":                   "curl|-H|Authorization: *** ***",
		`t|--config|{"api_key": "x", "n": 2}`:                 `t|--config|{"api_key": ***, "n": 2}`,
		"t|hf_" + strings.Repeat("a", 30):                     "t|***",
		"t|--max-tokens|512|--tokenizer=gpt2|--keyframe":      "t|--max-tokens|512|--tokenizer=gpt2|--keyframe",
		"t|--dbpass=S|--api-keys|S|-u|bob:S|Cookie: a=S; b=S": "t|--dbpass=***|--api-keys|***|-u|bob:***|Cookie:***",
		"t|--use-auth|--epochs|3":                             "t|--use-auth|--epochs|3",
	} {
		if got := strings.Join(MaskCommand(strings.Split(command, "|")), "|"); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func FuzzMaskCommand(f *testing.F) {
	f.Add("--x", "KEY='")
	f.Add("\xff", strings.Repeat("é", 9000))
	f.Fuzz(func(t *testing.T, a, b string) {
		const secret = "qqSECRETqq"
		got := strings.Join(MaskCommand([]string{a, b, "run", "--password", secret}), " ")
		if !utf8.ValidString(got) || len(got) > maxCommandBytes+8 || strings.Contains(got, secret) && !strings.Contains(a+b, "qq") {
			t.Errorf("%q", got)
		}
	})
}
