package remote

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// modifiedKey is the metadata that holds a file's own time, in Unix seconds.
const modifiedKey = "Mtime"

// BucketAddress is s3://BUCKET/PREFIX.
type BucketAddress struct {
	bucket string
	prefix string // empty, or ending in a slash
}

// ParseBucket reads an address that starts with s3://.
func ParseBucket(address string) (BucketAddress, error) {
	bucket, prefix, _ := strings.Cut(strings.TrimPrefix(address, "s3://"), "/")
	prefix = strings.Trim(prefix, "/")
	switch {
	case strings.Contains(prefix, "?") || strings.ContainsAny(bucket, ":@?"):
		return BucketAddress{},
			errors.New("want s3://BUCKET/PREFIX alone; the server goes in AWS_ENDPOINT_URL, " +
				"and the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case s3utils.CheckValidBucketName(bucket) != nil:
		return BucketAddress{},
			errors.New("want s3://BUCKET/PREFIX, where BUCKET is 3 to 63 letters, digits, dots and hyphens")
	case prefix == "":
		return BucketAddress{bucket: bucket}, nil
	case prefix == "." || !fs.ValidPath(prefix):
		return BucketAddress{}, errors.New("the prefix must be UTF-8, with no empty, . or .. part")
	}
	return BucketAddress{bucket, prefix + "/"}, nil
}

// BucketOptions are what the AWS_* variables do not say.
type BucketOptions struct {
	InstanceCredentials bool
	Timeout             time.Duration // of silence; 0 is for ever
	Attempts            int           // at each request
}

// Bucket is the objects under a prefix.
type Bucket struct {
	BucketAddress
	core    *minio.Core
	host    string
	keys    *credentials.Credentials // nil if requests go unsigned
	secrets secrets
}

// Open reads the environment, and sends nothing.
func (a BucketAddress) Open(options BucketOptions) (*Bucket, error) {
	given, region := cmp.Or(trimmedEnv("AWS_ENDPOINT_URL_S3"), trimmedEnv("AWS_ENDPOINT_URL")),
		cmp.Or(trimmedEnv("AWS_REGION"), trimmedEnv("AWS_DEFAULT_REGION"))
	endpoint, err := url.Parse(cmp.Or(strings.TrimRight(given, "/"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.User != nil || endpoint.Path+endpoint.RawQuery != "" ||
		endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New(
			"AWS_ENDPOINT_URL (or AWS_ENDPOINT_URL_S3) must be https://HOST[:PORT] or http://HOST[:PORT], and no more")
	}
	b := &Bucket{BucketAddress: a, host: endpoint.Host}
	b.keys, err = findCredentials(options.InstanceCredentials, &b.secrets)
	if err != nil {
		return nil, err
	}
	if !s3utils.IsAmazonEndpoint(*endpoint) {
		region = cmp.Or(region, "us-east-1")
	} else if b.keys == nil { // a site's own server may be open, but such a bucket would be a stranger's
		return nil, errors.New(noCredentials)
	}
	b.core, err = minio.NewCore(endpoint.Host, &minio.Options{
		Creds: b.keys, Secure: endpoint.Scheme == "https", Region: region, Transport: newTransport(options.Timeout),
		MaxRetries: max(1, options.Attempts),
	})
	if err != nil {
		return nil, fmt.Errorf("AWS_ENDPOINT_URL: %w", err)
	}
	// minio-go would use AWS's dual-stack hosts, which a firewall or proxy that allows the usual ones refuses.
	wantsDualStack := strings.EqualFold(trimmedEnv("AWS_USE_DUALSTACK_ENDPOINT"), "true")
	b.core.SetS3EnableDualstack(wantsDualStack || strings.Contains(endpoint.Host, ".dualstack."))
	return b, nil
}

// ID tells destinations apart.
func (b *Bucket) ID() string { return "s3://" + b.host + "/" + b.bucket + "/" + b.prefix }

// Put stores an object whole, in place of any of that key.
func (b *Bucket) Put(ctx context.Context, object Object) error {
	weak, strong, err := object.checksums()
	if err != nil {
		return err
	}
	// One plain request: an upload in parts leaves litter when it is killed, and not every server takes signed chunks.
	_, err = b.core.PutObject(ctx, b.bucket, b.prefix+object.Key, object.reader(), object.Body.Size(), weak,
		hex.EncodeToString(strong), minio.PutObjectOptions{
			DisableContentSha256: true,
			UserMetadata:         map[string]string{modifiedKey: strconv.FormatInt(object.Modified.Unix(), 10)},
		})
	return b.explain(err)
}

// Remove deletes an object.
func (b *Bucket) Remove(ctx context.Context, key string) error {
	return b.explain(b.core.RemoveObject(ctx, b.bucket, b.prefix+key, minio.RemoveObjectOptions{}))
}

// Stored describes an object.
type Stored struct {
	Key      string
	Size     int64
	Modified time.Time
	version  string
}

// Size asks how large a stored object is.
func (b *Bucket) Size(ctx context.Context, key string) (int64, error) {
	stored, err := b.Stat(ctx, key)
	return stored.Size, err
}

// Stat gives the time of the file that was uploaded, where List gives that of the upload.
func (b *Bucket) Stat(ctx context.Context, key string) (Stored, error) {
	info, err := b.core.StatObject(ctx, b.bucket, b.prefix+key, minio.StatObjectOptions{})
	if seconds, err := strconv.ParseFloat(info.UserMetadata[modifiedKey], 64); err == nil {
		info.LastModified = time.Unix(int64(seconds), 0)
	}
	return Stored{key, info.Size, info.LastModified, info.ETag}, b.explain(err)
}

// List finds every object, at any depth.
func (b *Bucket) List(ctx context.Context) (all []Stored, err error) {
	listed := map[string]bool{}
	for info := range b.core.ListObjectsIter(ctx, b.bucket,
		minio.ListObjectsOptions{Prefix: b.prefix, Recursive: true}) {
		if info.Err != nil {
			return nil, b.explain(info.Err)
		}
		if listed[info.Key] {
			return nil,
				&Error{Rejected, b.host + " repeats its listing; it must support ListObjectsV2's continuation-token"}
		}
		listed[info.Key] = true
		if key, below := strings.CutPrefix(info.Key, b.prefix); below {
			all = append(all, Stored{key, info.Size, info.LastModified, info.ETag})
		}
	}
	return all, ctx.Err() // the listing ends quietly when ctx does
}

// ReadAt is io.ReaderAt for an object. It fails if the object has been replaced.
func (b *Bucket) ReadAt(ctx context.Context, object Stored, buffer []byte, offset int64) (int, error) {
	length := min(int64(len(buffer)), object.Size-offset)
	if length <= 0 {
		return 0, io.EOF
	}
	var options minio.GetObjectOptions
	_ = options.SetMatchETag(object.version) // which some servers lack
	if err := options.SetRange(offset, offset+length-1); err != nil {
		return 0, err
	}
	body, _, header, err := b.core.GetObject(ctx, b.bucket, b.prefix+object.Key, options)
	if err != nil {
		return 0, b.explain(err)
	}
	defer func() { _ = body.Close() }()
	if offset > 0 && header.Get("Content-Range") == "" {
		return 0, &Error{Rejected, b.host + " does not serve ranges"}
	}
	n, err := io.ReadFull(body, buffer[:length])
	if err == nil && n < len(buffer) {
		return n, io.EOF
	}
	return n, b.explain(err)
}

var errorCode = regexp.MustCompile(`^[A-Za-z0-9.]{1,50}$`)

// explain quotes only the code of a reply, since the rest may echo the request.
func (b *Bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	if failure, ours := errors.AsType[*Error](err); ours {
		return b.secrets.hideIn(failure)
	}
	reply, answered := errors.AsType[minio.ErrorResponse](err)
	if !answered {
		return b.secrets.hideIn(unanswered(err, b.host))
	}
	if !errorCode.MatchString(reply.Code) {
		reply.Code = http.StatusText(reply.StatusCode)
	}
	kind, advice := kindOfStatus(reply.StatusCode), ""
	switch reply.Code {
	case "NoSuchKey":
		kind = Missing
	case "NoSuchBucket":
		kind, advice = Refused, "create the bucket "+b.bucket+", or check its name"
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
		kind, advice = Refused, "check the credentials"
	case "AccessDenied":
		advice = "check the credentials, and what they may do in the bucket " + b.bucket
	case "AuthorizationHeaderMalformed", "InvalidRegion", "PermanentRedirect":
		kind, advice = Refused, "set AWS_REGION to the bucket's region"
	case "RequestTimeTooSkewed":
		advice = "set this machine's clock"
	case "PreconditionFailed":
		advice = "it was replaced meanwhile; try again"
	case "RequestTimeout", "IncompleteBody", "BadDigest":
		kind = Outage
	}
	if kind == Refused && b.keys != nil {
		b.keys.Expire() // their file may have been renewed
	} else if reply.StatusCode == http.StatusForbidden {
		advice = noCredentials
	}
	return b.secrets.hideIn(&Error{
		kind,
		strings.TrimSuffix(fmt.Sprintf("%s answered %d %s; %s", b.host, reply.StatusCode, reply.Code, advice), "; "),
	})
}
