package record

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// In the tables, ¦ parts arguments and «» surrounds what must become ***. RANDOM stands for a generated token.
const random = "q7Zk2Lm9Xw4Rt8Vb1Nc6Hs3Jd5Fg0PyAeU"

var secretCommands = []string{
	"t¦--token¦«abc»¦--lr¦1",
	"t¦--hf_token=«a b»¦--apiKey=«x»¦-password¦«-x1»",
	"env¦AWS_SECRET_ACCESS_KEY=«/a/b»¦PGPASSWORD=«1234»¦DB_PASSWORD=«two words»¦GITHUB_PAT=«S»¦t",
	"t¦wandb.api_key=«x»¦model.size=7¦+hub.token=«S»¦HF_TOKEN_WRITE=«S»¦MYSQL_PWD=«S»¦MY_KEY_2=«S»",
	"t¦--dbpass=«S»¦--api-keys¦«S»¦--key¦«S»¦--use_auth_token¦«S»¦--sort_key¦«RANDOM»",
	"docker¦run¦-e¦HF_TOKEN=«S»¦--env=PASSWORD=«a b»¦image",
	"srun¦--export=ALL,HF_TOKEN=«S»,N=2¦t",
	`t¦--config¦{"api_key": «"x"», "n": 2, "auth":«["u","S"]»}`,
	`t¦--config¦{"token":«"a\"b c"»,"n":2}`,
	"t¦--yaml¦lr: 3\npassword: «S»\nn: 2",

	"sh¦-c¦A=1 TOKEN=«'a b'» t --secret «x» --n 2",
	"bash¦-lc¦HF_TOKEN=«x» python train.py --lr 3",
	"bash¦-c¦export HF_TOKEN=«x»; python train.py",
	"bash¦-euxc¦HF_TOKEN=«x»&&t",
	"bash¦-c¦-o¦pipefail¦--¦HF_TOKEN=«x» python train.py",
	"ssh¦node1¦HF_TOKEN=«x» python train.py",
	"submit¦HF_TOKEN=«x» python train.py --lr 3",
	`python¦-c¦token: str = «"S"»`,
	"sbatch¦--wrap=HF_TOKEN=«x» python train.py",
	"bash¦-c¦t¦_¦PASSWORD=«two words»",
	"bash¦-c¦python t.py --token \\\n  «S» --n 2",
	"bash¦-c¦HF_TOKEN=«$(echo S)» t --token «$(echo S)» --password «a\\ b» --key «'a'\"b c\"» -n 2",
	`bash¦-c¦python t.py --cfg "{\"api_key\": «\"S s\"», \"n\": 2}"`,
	`bash¦-c¦ssh h "t --token «\"a b\"» && sshpass -p «S» ssh x" && t`,
	`bash¦-c¦docker run -e "HF_TOKEN=«S»" -e 'KEY=«S»' image`,
	`bash¦-c¦t --password «p(a,s)s» -n 2; PASSWORD=«a,b)c» t`,
	`python¦-c¦os.environ["HF_TOKEN"] = «"S"»; login(token = «"S"»); f(key=«'S'», n=2)`,
	`python¦-c¦os.environ.setdefault("HF_TOKEN", «"S"»); run(["t", "--token", «"S"»]); wandb.login(«"S"»)`,

	"t¦postgres://u:«p%40ss»@db/x¦https://h/?a=1&sig=«abc»&b=2¦redis://:«S»@h",
	"t¦postgres://u:«S/12»@h/db¦postgres://u:«12/S»@h/db¦mysql://u:«p@s/s#?»@h/db¦ftp://a@b.org:«S»@h/x",
	"pip¦install¦git+https://u:«S»@git.example.com/r@main¦https://«RANDOM»@h/r",
	"t¦--dsn¦u:«S»@tcp(h:3306)/db¦Server=h;Password=«S»;Db=x¦a://u:«S»@h,b://v:«T»@i",
	"t¦https://hooks.slack.com/services/«T0/B0/S»¦https://discord.com/api/webhooks/«1/S»",
	"curl¦-H¦Authorization: «Bearer abc»¦-H¦Cookie: «a=S; b=S»¦-H¦X-Api-Key: «S»¦-u¦bob:«S»",
	"curl¦--user=a:«S»¦-ua:«S»¦-su¦a:«S»¦-b¦«id=S»",
	`bash¦-c¦curl -u a:«S» -u 'a:«S s»' -H "Authorization: «Basic S»" http://h`,

	"wandb¦login¦--relogin¦--host¦h¦«S»",
	"bash¦-c¦wandb login «S» && python train.py",
	"aws¦configure¦set¦aws_secret_access_key¦«S»",
	"t¦--set¦hf.token¦«S»¦--opts¦WANDB.KEY¦«S»¦SOLVER.LR¦3",
	"t¦WANDB.API_KEY¦«S»",
	"npm¦config¦set¦//registry.example.com/:_authToken¦«S»",
	"sshpass¦-p¦«S»¦ssh¦-p¦22¦h",
	"sshpass¦-p«S»¦scp¦-p¦a¦b",
	"docker¦login¦-u¦me¦-p¦«S»¦nvcr.io",
	"mysql¦-uroot¦-p«S»¦db",
	"redis-cli¦-a¦«S»¦ping",
	"mc¦alias¦set¦lab¦http://h¦me¦«S»",
	"sh¦-c¦echo «S» | docker login --password-stdin nvcr.io; echo done",
	"sh¦-c¦printf '%s' «'S s'» |\n gh auth login --with-token",
	"sh¦-c¦docker login --password-stdin r <<< «S»; echo «S» > ~/.cache/huggingface/token",
	"sh¦-c¦docker login --password-stdin <<EOF\n«S»\nEOF\nt",

	"t¦«hf_" + strings.Repeat("a", 30) + "»¦«nvapi-RANDOM»¦exp-«hf_RANDOM»-2¦«sk-proj-RANDOM»¦«ghp_RANDOM»",
	"t¦«AKIA" + "ABCDEFGHIJKLMNOP»¦«eyJhbGc.eyJzdWI.c2ln»¦«gsk_RANDOM»",
	"t¦-----BEGIN RSA PRIVATE KEY-----«\nMIIE\nabc\n»-----END RSA PRIVATE KEY-----",
}

var harmlessCommands = []string{
	"t¦--num_key_value_heads¦8¦--max_tokens¦512¦--tokenizer¦x¦--key_dim¦64¦--keyframe¦a¦--max-new-tokens=100000",
	"t¦--eos_token¦</s>¦--pad_token_id¦0¦--token_dropout¦0.1¦--tokens_per_batch¦4194304¦--max_token¦131072",
	"t¦--input_key¦prompt¦--json-keys¦text¦--sort-key=loss¦--rng_key¦42¦--key¦3¦--monkey¦a¦--bypass¦b¦--pass¦2",
	"t¦--use-auth¦--epochs¦3¦--no-auth¦x¦--use_auth_token¦True¦--hf_token_file¦tok¦--secret-name¦prod",
	"t¦model.num_key_value_heads=8¦tokenizer.pad_token=<pad>¦--kv_cache_key_bits¦4¦--token_type¦bpe¦--sig¦0.5",
	`t¦{"num_key_value_heads": 8, "bos_token": "<s>", "max_tokens": 512}`,
	"env¦PWD=/home/a¦TOKENIZERS_PARALLELISM=false¦GOOGLE_APPLICATION_CREDENTIALS=/etc/sa.json¦SSH_AUTH_SOCK=/a¦t",
	"docker¦run¦-e¦HF_TOKEN¦-u¦me:staff¦-p¦80:80¦-v¦/secrets:/secrets¦-e¦HF_TOKEN¦image:1@sha256:abc",
	"mpirun¦-x¦WANDB_API_KEY¦python¦-u¦train.py¦--signal=B:USR1@60¦--user¦1000:1000",
	"ssh¦-p¦22¦me@login¦mkdir¦-p¦a",
	"ssh¦login¦mkdir¦-p¦a",
	"t¦--s3_key¦data/train.parquet¦--ssh-key¦~/.ssh/id_rsa",
	"mysql¦-p¦db",
	"cp¦server.key¦get_token.py¦dir",
	"t¦https://git.example.com:8443/r@main¦docker://reg:5000/a@sha256:abc¦git@github.com:a/b¦tcp://[::1]:29500",
	"t¦sk-learn-baseline-sweep-2¦hf_AutoModelForCausalLM¦hf_model_checkpoint_dir¦task-RANDOM",
	"git¦checkout¦0123456789abcdef0123456789abcdef01234567",
	`bash¦-lc¦HF_TOKEN= t --token "$HF_TOKEN" --key ${K}; echo $NGC_KEY | docker login --password-stdin; echo a | wc`,
	"bash¦-c¦wandb login && python train.py; echo it's done > log",
}

func splitCase(command string) (args, want []string) {
	for arg := range strings.SplitSeq(strings.ReplaceAll(command, "RANDOM", random), "¦") {
		args = append(args, strings.NewReplacer("«", "", "»", "").Replace(arg))
		for strings.Contains(arg, "«") {
			before, rest, _ := strings.Cut(arg, "«")
			_, after, _ := strings.Cut(rest, "»")
			arg = before + masked + after
		}
		want = append(want, arg)
	}
	return args, want
}

func TestMaskCommand(t *testing.T) {
	for _, command := range slices.Concat(secretCommands, harmlessCommands) {
		args, want := splitCase(command)
		if got := MaskCommand(args); !slices.Equal(got, want) {
			t.Errorf("\n got %q\nwant %q", got, want)
		}
		if again := MaskCommand(want); !slices.Equal(again, want) {
			t.Errorf("masked twice:\n got %q\nwant %q", again, want)
		}
	}
}

// A command keeps its secrets hidden when it is the script of another, or a label, a name or a mark.
func TestMaskQuotedCommand(t *testing.T) {
	for _, command := range secretCommands {
		const secret = "zzHIDDENzz"
		args, _ := splitCase(strings.ReplaceAll(command, "«S»", secret))
		if slices.ContainsFunc(args, func(arg string) bool { return strings.ContainsAny(arg, " \n;") }) {
			continue
		}
		script := strings.Join(args, " ")
		list, _ := json.Marshal(args)
		for _, text := range []string{
			script, "bash -c '" + script + "'", `ssh h "sh -c '` + script + `'"`, string(list),
		} {
			if got := MaskText(text); strings.Contains(got, secret) {
				t.Errorf("%s", got)
			}
		}
	}
}

func TestMaskName(t *testing.T) {
	for _, name := range []string{
		"", "llama-7b lr=3e-4 #123456", "max_tokens=512", "key-ablation", "first token latency",
	} {
		if got := MaskName(name); got != name {
			t.Errorf("%q became %q", name, got)
		}
	}
	for _, prefix := range []string{"exp token=", "Cookie: ", "exp-hf_" + random, "x --password '"} {
		a, b := MaskName(prefix+"first"), MaskName(prefix+"second")
		if a == b || strings.Contains(a, "first") || MaskName(a) != a {
			t.Errorf("%q gives %q and %q, and then %q", prefix, a, b, MaskName(a))
		}
	}
	// Ranks on other nodes, and other versions, must agree.
	if got := MaskName("exp token=abc"); got != "exp token=*** #382432" {
		t.Error(got)
	}
}

func TestMaskFacts(t *testing.T) {
	const secret = "hunter2"
	labels := map[string]string{"hf_token": secret, "db": "postgres://u:" + secret + "@h/db", "max_tokens": "512"}
	facts := Facts{
		Task:    Task{RunName: "a token=" + secret, JobName: "wandb login " + secret},
		Command: []string{"t", "--token", secret},
		Labels:  labels,
		Choice:  Choice{Variables: map[string]string{"name": "a token=" + secret}},
		Events:  []Event{{Message: `ignored "work token=` + secret + `"`}},
	}
	facts.Mask()
	once, _ := json.Marshal(facts)
	facts.Mask()
	twice, _ := json.Marshal(facts)
	if strings.Contains(string(once), secret) || string(once) != string(twice) {
		t.Errorf("once %s\ntwice %s", once, twice)
	}
	if facts.Labels["max_tokens"] != "512" || facts.Labels["db"] != "postgres://u:***@h/db" ||
		labels["hf_token"] != secret {
		t.Errorf("%q from %q", facts.Labels, labels)
	}
}

// Work that grew with the square of the length would take minutes here.
func TestMaskLongCommands(t *testing.T) {
	for _, unit := range []string{"'", `\`, "sk-", "eyJ-", "--token $( ", "sort_key=(", "eos_token=", "a://b:c@"} {
		long := strings.Repeat(unit, maxScannedBytes/len(unit))
		got := MaskCommand([]string{"sh", "-c", "TOKEN=S " + long})
		if len(got[2]) > maxCommandBytes || !strings.HasPrefix(got[2], "TOKEN=*** ") {
			t.Errorf("%q: got %.40q, of %d bytes", unit, got[2], len(got[2]))
		}
	}
}

func FuzzMaskCommand(f *testing.F) {
	f.Add("--x", "KEY='")
	f.Add("\xff", strings.Repeat("é", 9000))
	for _, command := range secretCommands {
		args, _ := splitCase(command)
		f.Add(args[0], strings.Join(args[1:], " "))
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		const secret = "qqSECRETqq"
		got := strings.Join(MaskCommand([]string{a, b, "run", "--password", secret}), " ")
		leaked := strings.Contains(got, secret) && !strings.Contains(a+b, "qq")
		if !utf8.ValidString(got) || len(got) > maxCommandBytes+8 || leaked {
			t.Errorf("%q", got)
		}
		if name := MaskName(b); MaskName(name) != name {
			t.Errorf("%q, and then %q", name, MaskName(name))
		}
	})
}

func BenchmarkMaskCommand(b *testing.B) {
	args := strings.Fields("torchrun --nproc-per-node 8 train.py --config configs/llama.yaml --lr 3e-4 optim.wd=0.1")
	for b.Loop() {
		MaskCommand(args)
	}
}

func TestALabelNamedKeyIsMaskedOnlyIfItLooksSecret(t *testing.T) {
	for value, want := range map[string]string{
		"value": "value", "ablation-3": "ablation-3", "9f86d081884c7d659a2feaa0c55ad015": "***",
		"postgres://u:S@h/db": "postgres://u:***@h/db",
	} {
		if _, got := MaskLabel("key", value); got != want {
			t.Errorf("key=%s became %s, want %s", value, got, want)
		}
	}
}
