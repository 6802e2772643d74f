package mlflow

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/gpuwrap/gpuwrap/internal/transfer/remote"
)

const restPath = "api/2.0/mlflow"

// Client is a tracking server, as MLflow's own variables describe it.
type Client struct {
	base    *url.URL
	api     *remote.API
	retries int
	// Exposed is set if a login crosses a network in the clear.
	Exposed bool

	runID, experimentID, experimentName string
}

func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// New checks the variables, and sends nothing.
func New() (*Client, error) {
	base, err := url.Parse(strings.TrimRight(variable("MLFLOW_TRACKING_URI"), "/"))
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" || base.RawQuery != "" {
		return nil, errors.New("set MLFLOW_TRACKING_URI to a tracking server, as https://HOST[:PORT][/PATH]; " +
			"for a folder or a database, start `mlflow server` on it")
	}
	header, headerErr := readHeader(base.User)
	timeoutS, timeoutErr := wholeNumber("MLFLOW_HTTP_REQUEST_TIMEOUT", 120)
	retries, retriesErr := wholeNumber("MLFLOW_HTTP_REQUEST_MAX_RETRIES", 3)
	if err := cmp.Or(headerErr, timeoutErr, retriesErr); err != nil {
		return nil, err
	}
	config, err := remote.TLSFiles{
		Authority:   cmp.Or(variable("MLFLOW_TRACKING_SERVER_CERT_PATH"), variable("REQUESTS_CA_BUNDLE")),
		Certificate: variable("MLFLOW_TRACKING_CLIENT_CERT_PATH"),
	}.Load()
	if err != nil {
		return nil, fmt.Errorf("MLFLOW_TRACKING_*_CERT_PATH: %w", err)
	}
	config.InsecureSkipVerify, _ = strconv.ParseBool(variable("MLFLOW_TRACKING_INSECURE_TLS"))
	base.User = nil
	return &Client{
		base: base, api: remote.NewAPI(header, config, time.Duration(timeoutS)*time.Second), retries: retries,
		Exposed: header.Get("Authorization") != "" && base.Scheme == "http" && !remote.IsLoopback(base.Hostname()),
		runID:   variable("MLFLOW_RUN_ID"), experimentID: variable("MLFLOW_EXPERIMENT_ID"),
		experimentName: os.Getenv("MLFLOW_EXPERIMENT_NAME"),
	}, nil
}

// readHeader prefers a password to a token, as MLflow's client does.
func readHeader(login *url.Userinfo) (http.Header, error) {
	user, password := os.Getenv("MLFLOW_TRACKING_USERNAME"), os.Getenv("MLFLOW_TRACKING_PASSWORD")
	if login != nil {
		user = login.Username()
		password, _ = login.Password()
	}
	header, token, workspace := http.Header{}, variable("MLFLOW_TRACKING_TOKEN"), variable("MLFLOW_WORKSPACE")
	switch {
	case !httpguts.ValidHeaderFieldValue(token + workspace):
		return nil, errors.New("MLFLOW_TRACKING_TOKEN and MLFLOW_WORKSPACE must each be one line")
	case user != "" && password != "":
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
	case token != "":
		header.Set("Authorization", "Bearer "+token)
	}
	if workspace != "" {
		header.Set("X-Mlflow-Workspace", workspace)
	}
	return header, nil
}

func wholeNumber(name string, usual int) (int, error) {
	number, err := strconv.ParseUint(cmp.Or(variable(name), strconv.Itoa(usual)), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%s must be a whole number, such as %d", name, usual)
	}
	return int(number), nil
}

// reply has the parts of the replies that are used.
type reply struct {
	Run          trackedRun   `json:"run"`
	Runs         []trackedRun `json:"runs"`
	ExperimentID string       `json:"experiment_id"`
	Experiment   struct {
		ID    string `json:"experiment_id"`
		Stage string `json:"lifecycle_stage"`
	} `json:"experiment"`
	ErrorCode string `json:"error_code"`
}

type trackedRun struct {
	Info struct {
		ID           string `json:"run_id"`
		ExperimentID string `json:"experiment_id"`
		Stage        string `json:"lifecycle_stage"`
		ArtifactURI  string `json:"artifact_uri"`
		Status       string `json:"status"`
	} `json:"info"`
	Data struct {
		Metrics []latestMetric `json:"metrics"`
		Tags    []tag          `json:"tags"`
	} `json:"data"`
}

// latestMetric leaves its value undecoded, since the job's own may be "NaN".
type latestMetric struct {
	Key       string          `json:"key"`
	Value     json.RawMessage `json:"value"`
	Timestamp json.Number     `json:"timestamp"`
	Step      json.Number     `json:"step"`
}

type tag struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func (r *trackedRun) tag(key string) string {
	for _, t := range r.Data.Tags {
		if t.Key == key {
			return t.Value
		}
	}
	return ""
}

// request has the fields of all the requests that are made.
type request struct {
	RunID         string   `json:"run_id,omitempty"`
	ExperimentID  string   `json:"experiment_id,omitempty"`
	ExperimentIDs []string `json:"experiment_ids,omitempty"`
	Filter        string   `json:"filter,omitempty"`
	Name          string   `json:"name,omitempty"`
	RunName       string   `json:"run_name,omitempty"`
	Key           string   `json:"key,omitempty"`
	Status        string   `json:"status,omitempty"`
	StartTime     int64    `json:"start_time,omitempty"`
	EndTime       int64    `json:"end_time,omitempty"`
	Tags          []tag    `json:"tags,omitempty"`
	Metrics       []metric `json:"metrics,omitempty"`
}

type metric struct {
	Key       string  `json:"key"`
	Value     float64 `json:"value"`
	Timestamp int64   `json:"timestamp"`
	Step      int64   `json:"step"`
}

func (c *Client) get(ctx context.Context, method, key, value string) (reply, error) {
	address := c.base.JoinPath(restPath, method)
	address.RawQuery = url.Values{key: {value}}.Encode()
	data, err := c.api.Call(ctx, http.MethodGet, address.String(), "application/json", nil)
	return decode(method, data, err)
}

func (c *Client) post(ctx context.Context, method string, fields request) (reply, error) {
	body, err := json.Marshal(fields)
	if err != nil {
		return reply{}, err
	}
	data, err := c.api.Call(ctx, http.MethodPost, c.base.JoinPath(restPath, method).String(), "application/json", body)
	return decode(method, data, err)
}

const doesNotExist = "RESOURCE_DOES_NOT_EXIST"

// knownCode is all that is quoted of a refusal, whose message may echo the request.
var knownCode = regexp.MustCompile(`^[A-Z]+(_[A-Z]+){1,4}$`)

func decode(method string, data []byte, failure error) (r reply, err error) {
	err = json.Unmarshal(data, &r)
	switch {
	case failure != nil && knownCode.MatchString(r.ErrorCode):
		return r, fmt.Errorf("%s: %w (%s)", method, failure, r.ErrorCode)
	case remote.Is(failure, remote.Missing):
		return r, fmt.Errorf("%s: %w; check MLFLOW_TRACKING_URI", method, failure)
	case failure != nil:
		return r, fmt.Errorf("%s: %w", method, failure)
	case err != nil:
		return r, errors.New(method + ": the reply is not MLflow's; check MLFLOW_TRACKING_URI and the credentials")
	}
	return r, nil
}

// upload replaces any artifact of that name. The server writes it, so this needs no access to its artifact store.
func (c *Client) upload(ctx context.Context, run *trackedRun, name string, contents []byte) error {
	method, address := http.MethodPost, c.base.JoinPath("ajax-api/2.0/mlflow/upload-artifact")
	address.RawQuery = url.Values{"run_uuid": {run.Info.ID}, "path": {name}}.Encode()
	root, err := url.Parse(run.Info.ArtifactURI)
	if err == nil && root.Scheme == "mlflow-artifacts" {
		method = http.MethodPut
		address = c.base.JoinPath("api/2.0/mlflow-artifacts/artifacts", root.EscapedPath(), name)
	}
	_, err = c.api.Call(ctx, method, address.String(), "application/octet-stream", contents)
	if err != nil {
		return fmt.Errorf("the server cannot store the artifact %s: %w", name, err)
	}
	return nil
}
