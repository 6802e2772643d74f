package remote

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	instanceTimeout = 10 * time.Second
	noCredentials   = "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
		"or AWS_SHARED_CREDENTIALS_FILE, " +
		"or pass --instance-credentials"
)

// keyring is one source of credentials. It notes each secret that it hands out.
type keyring struct {
	credentials.Provider
	secrets *secrets
	explain func(error) *Error
}

func (k keyring) RetrieveWithCredContext(context *credentials.CredContext) (credentials.Value, error) {
	value, err := k.Provider.RetrieveWithCredContext(context)
	if err != nil {
		return value, k.explain(err)
	}
	if value.AccessKeyID == "" || value.SecretAccessKey == "" {
		return value, k.explain(errors.New("it gave no keys"))
	}
	k.secrets.add(value.AccessKeyID, value.SecretAccessKey, value.SessionToken)
	return value, nil
}

// findCredentials returns nil if there are none. It asks no server yet.
func findCredentials(instance bool, known *secrets) (*credentials.Credentials, error) {
	if instance {
		return instanceCredentials(known)
	}
	id, secret := trimmedEnv("AWS_ACCESS_KEY_ID"), trimmedEnv("AWS_SECRET_ACCESS_KEY")
	switch {
	case id != "" && secret != "":
		token := trimmedEnv("AWS_SESSION_TOKEN")
		known.add(id, secret, token)
		return credentials.NewStaticV4(id, secret, token), nil
	case id != "" || secret != "":
		return nil, errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
	}
	path := os.Getenv("AWS_SHARED_CREDENTIALS_FILE")
	if path == "" {
		path = filepath.Join(os.Getenv("HOME"), ".aws", "credentials")
		if _, err := os.Stat(path); err != nil || !filepath.IsAbs(path) {
			return nil, nil //nolint:nilerr // the default file need not exist
		}
	}
	profile := cmp.Or(os.Getenv("AWS_PROFILE"), "default")
	found := credentials.New(keyring{
		&credentials.FileAWSCredentials{Filename: path, Profile: profile}, known, func(err error) *Error {
			if _, unreadable := errors.AsType[*os.PathError](err); unreadable {
				return &Error{Refused, "cannot read the credentials: " + err.Error()}
			}
			// The parser's own error quotes the line.
			return &Error{
				Refused,
				path + " must be an INI file with aws_access_key_id and aws_secret_access_key under [" + profile + "]",
			}
		},
	})
	_, err := found.GetWithContext(nil)
	return found, err
}

// trimmedEnv forgives the newline that often ends a Kubernetes secret.
func trimmedEnv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// instanceCredentials come from a pod's web identity, a container's endpoint, or else the machine's metadata service.
func instanceCredentials(known *secrets) (*credentials.Credentials, error) {
	transport := newTransport(instanceTimeout)
	provider := &credentials.IAM{Client: &http.Client{Transport: transport, Timeout: instanceTimeout}}
	if os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" {
		provider.Endpoint = os.Getenv("AWS_ENDPOINT_URL_STS")
	} else {
		transport.Proxy = nil // a proxy would answer with its own identity
		if os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")+os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") == "" {
			if strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "true") {
				return nil, errors.New(
					"--instance-credentials needs the metadata service, which AWS_EC2_METADATA_DISABLED forbids")
			}
			provider.Endpoint = strings.TrimRight(os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "/")
		}
	}
	known.add(os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN"))
	return credentials.New(keyring{provider, known, func(err error) *Error {
		// The service may quote the token that it refused.
		for _, variable := range []string{"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"} {
			token, _ := os.ReadFile(os.Getenv(variable))
			known.add(strings.TrimSpace(string(token)))
		}
		return &Error{Outage, "cannot get the instance's credentials: " + err.Error()}
	}}), nil
}
