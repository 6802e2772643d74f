// Package kafka publishes messages to Kafka's brokers. No error that it returns holds a secret.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

// Scheme begins an address.
const Scheme = "kafka://"

const (
	// These are GPUFlight's agent's.
	brokersVariable     = "GPUFL_KAFKA_BROKERS"
	prefixVariable      = "GPUFL_KAFKA_TOPIC_PREFIX"
	compressionVariable = "GPUFL_KAFKA_COMPRESSION"
	lingerVariable      = "GPUFL_KAFKA_LINGER_MS"

	tlsVariable          = "GPUWRAP_KAFKA_TLS"
	authorityVariable    = "GPUWRAP_KAFKA_CA_FILE"
	certificateVariable  = "GPUWRAP_KAFKA_CERT_FILE"
	keyVariable          = "GPUWRAP_KAFKA_KEY_FILE"
	mechanismVariable    = "GPUWRAP_KAFKA_SASL_MECHANISM"
	usernameVariable     = "GPUWRAP_KAFKA_USERNAME"
	passwordVariable     = "GPUWRAP_KAFKA_PASSWORD"
	passwordFileVariable = "GPUWRAP_KAFKA_PASSWORD_FILE"

	longestLingerMS = 60_000
)

var (
	topicPrefix = regexp.MustCompile(`^[A-Za-z0-9._-]{1,240}$`)
	codecs      = map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
)

// Producer writes to the topics that have one prefix. Use it from one goroutine at a time.
type Producer struct {
	brokers []string
	prefix  string
	timeout time.Duration
	tuning  []kgo.Opt
	login   login
	client  *kgo.Client // nil until it is needed, and after a failure
}

// login is read for each new client, since mounted secrets are replaced from time to time.
type login struct {
	tls       *tls.Config // nil for none
	mechanism sasl.Mechanism
	password  string
}

func setting(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// New checks the address and the variables, and sends nothing. A timeout of 0 is none.
func New(address string, timeout time.Duration) (*Producer, error) {
	hosts, prefix, _ := strings.Cut(strings.TrimPrefix(address, Scheme), "/")
	hosts = cmp.Or(hosts, setting(brokersVariable))
	if strings.ContainsAny(hosts+prefix, "@?#") {
		return nil, errors.New("the address takes no login or query; use " + usernameVariable + " and " +
			passwordVariable)
	}
	p := &Producer{
		prefix: cmp.Or(strings.TrimRight(prefix, "/"), setting(prefixVariable), "gpu-trace"), timeout: timeout,
	}
	if !topicPrefix.MatchString(p.prefix) {
		return nil, fmt.Errorf("the topics' prefix %q may have only letters, digits, '.', '_' and '-'", p.prefix)
	}
	var err error
	p.brokers, err = parseBrokers(hosts)
	if err != nil {
		return nil, err
	}
	p.tuning, err = readTuning()
	if err != nil {
		return nil, err
	}
	p.login, err = readLogin()
	return p, err
}

func parseBrokers(list string) (brokers []string, err error) {
	for _, broker := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		if !strings.Contains(broker, ":") || strings.HasSuffix(broker, "]") {
			broker += ":9092"
		}
		host, port, _ := net.SplitHostPort(broker)
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || host == "" || number == 0 {
			return nil, fmt.Errorf("the broker %q is not HOST:PORT", broker)
		}
		brokers = append(brokers, broker)
	}
	if len(brokers) == 0 {
		return nil, errors.New("name the brokers, as kafka://HOST:PORT[,HOST:PORT] or in " + brokersVariable)
	}
	slices.Sort(brokers)
	return brokers, nil
}

func readTuning() ([]kgo.Opt, error) {
	codec, known := codecs[strings.ToLower(cmp.Or(setting(compressionVariable), "snappy"))]
	if !known {
		return nil, errors.New(compressionVariable + " must be none, gzip, snappy, lz4 or zstd")
	}
	linger, err := strconv.Atoi(cmp.Or(setting(lingerVariable), "100"))
	if err != nil || linger < 0 || linger > longestLingerMS {
		return nil, fmt.Errorf("%s must be a number of milliseconds from 0 to %d", lingerVariable, longestLingerMS)
	}
	return []kgo.Opt{
		kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(time.Duration(linger) * time.Millisecond),
	}, nil
}

func readLogin() (l login, err error) {
	l.password = os.Getenv(passwordVariable)
	if path := setting(passwordFileVariable); path != "" {
		data, err := os.ReadFile(path)
		if err != nil {
			return l, fmt.Errorf("cannot read %s: %w", passwordFileVariable, remote.WithoutPath(err))
		}
		l.password = string(data)
	}
	l.password = strings.TrimRight(l.password, "\r\n")
	l.mechanism, err = mechanismFor(setting(mechanismVariable), setting(usernameVariable), l.password)
	if err != nil {
		return l, err
	}
	files := remote.TLSFiles{
		Authority: setting(authorityVariable), Certificate: setting(certificateVariable), Key: setting(keyVariable),
	}
	encrypted := l.mechanism != nil || files != remote.TLSFiles{}
	if value := setting(tlsVariable); value != "" {
		encrypted, err = strconv.ParseBool(value)
		if err != nil {
			return l, errors.New(tlsVariable + " must be true or false")
		}
	}
	if encrypted {
		l.tls, err = files.Load()
	}
	return l, err
}

func mechanismFor(name, user, password string) (sasl.Mechanism, error) {
	if name == "" && user == "" && password == "" {
		return nil, nil
	}
	if user == "" || password == "" {
		return nil, errors.New("SASL needs " + usernameVariable + ", and " + passwordVariable + " or " +
			passwordFileVariable)
	}
	switch strings.ToUpper(name) {
	case "", "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	default:
		return nil, errors.New(mechanismVariable + " must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	}
}

// ID tells destinations apart.
func (p *Producer) ID() string { return Scheme + strings.Join(p.brokers, ",") + "/" + p.prefix }

// Exposed reports whether a login crosses a network in the clear.
func (p *Producer) Exposed() bool {
	return p.login.mechanism != nil && p.login.tls == nil && slices.ContainsFunc(p.brokers, func(broker string) bool {
		host, _, _ := net.SplitHostPort(broker)
		return !remote.IsLoopback(host)
	})
}

// Publish returns once all in-sync replicas have every message. After an error, any of them may have arrived.
func (p *Producer) Publish(ctx context.Context, messages []remote.Message) error {
	if p.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.timeout)
		defer cancel()
	}
	fresh := p.client == nil
	if fresh {
		if err := p.connect(); err != nil {
			return remote.NewError(remote.Refused, err.Error())
		}
	}
	// A request in flight does not heed ctx, so only closing the client ends the wait.
	client, done := p.client, make(chan outcome, 1)
	go func() { done <- p.produce(ctx, client, fresh, messages) }()
	select {
	case o := <-done:
		if o.err == nil {
			return nil
		}
		p.Close()
		return p.explain(o.err, o.topic)
	case <-ctx.Done():
		p.Close()
		return p.explain(ctx.Err(), "")
	}
}

type outcome struct {
	err   error
	topic string // empty if the error is not about one
}

func (p *Producer) produce(ctx context.Context, client *kgo.Client, fresh bool, messages []remote.Message) outcome {
	if fresh { // producing would retry a wrong address or login in silence
		if err := client.Ping(ctx); err != nil {
			return outcome{err: err}
		}
	}
	records := make([]*kgo.Record, len(messages))
	for i, m := range messages {
		// The timestamp is left at the present, or retention would delete an old run's rows as they arrive.
		records[i] = &kgo.Record{Topic: p.prefix + "-" + m.Topic, Key: []byte(m.Key), Value: m.Value}
	}
	for _, result := range client.ProduceSync(ctx, records...) {
		if result.Err != nil {
			return outcome{result.Err, result.Record.Topic}
		}
	}
	return outcome{}
}

func (p *Producer) connect() (err error) {
	p.login, err = readLogin()
	if err != nil {
		return err
	}
	options := append([]kgo.Opt{
		kgo.SeedBrokers(p.brokers...), kgo.ClientID("gpuagent"), kgo.AllowAutoTopicCreation(),
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.MetadataMinAge(time.Second), kgo.DisableClientMetrics(),
		// A producer needs nothing newer, and some other implementations of the protocol mishandle what is.
		kgo.MaxVersions(kversion.V2_3_0()),
	}, p.tuning...)
	if p.login.tls != nil {
		options = append(options, kgo.DialTLSConfig(p.login.tls))
	}
	if p.login.mechanism != nil {
		options = append(options, kgo.SASL(p.login.mechanism))
	}
	p.client, err = kgo.NewClient(options...)
	return err
}

// Close drops the connections, and whatever has not been confirmed.
func (p *Producer) Close() {
	if p.client != nil {
		p.client.Close()
		p.client = nil
	}
}

func (p *Producer) explain(err error, topic string) error {
	brokers := strings.Join(p.brokers, ",")
	kind, message := remote.Outage, "cannot reach "+brokers+": "+err.Error()
	refusal, answered := errors.AsType[*kerr.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		message = fmt.Sprintf("%s did not confirm the messages within %s (see --timeout)", brokers, p.timeout)
	case untrusted:
		kind = remote.Refused
		message = brokers + ": " + err.Error() + "; name a private authority's certificate in " + authorityVariable
	case answered:
		var cure string
		kind, cure = judge(refusal)
		message = fmt.Sprintf("%s refused %s with %s%s", brokers, cmp.Or(topic, "the login"), refusal.Message, cure)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		message = brokers + " closed the connection; if that lasts, check " + tlsVariable + " and the SASL login"
	}
	return remote.NewError(kind, message, p.login.password)
}

func judge(refusal *kerr.Error) (kind remote.Kind, cure string) {
	switch refusal {
	case kerr.UnknownTopicOrPartition:
		return remote.Refused, "; create that topic"
	case kerr.SaslAuthenticationFailed:
		return remote.Refused, "; check " + usernameVariable + " and the password"
	case kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState:
		return remote.Refused, "; check " + mechanismVariable
	case kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed:
		return remote.Refused, "; allow this user to write the topics"
	case kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return remote.Rejected, "; the topic's max.message.bytes must be 1 MB or more"
	default:
		return remote.Outage, ""
	}
}
