package blob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	defaultRegion = "us-east-1"
	// partSize is how many bytes of an object of unknown size are buffered and sent at once.
	partSize = 16 << 20
	// probeName is the object that is asked for when a bucket is opened. Nothing writes it.
	probeName = ".deviceflow-probe"
)

// MaxBucketObject is the most bytes that S3 takes for an object whose size is known, which goes in one request.
const MaxBucketObject = 5 << 30

// A bucket is a Store in S3. It makes only calls on objects, so its keys need no right to the bucket itself.
type bucket struct {
	name, prefix, region string
	endpoint             *url.URL

	transport *http.Transport
	client    *minio.Client
}

// KeyVariables are the environment variables that hold a bucket's keys.
var KeyVariables = []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}

func parseBucket(location string) (*bucket, error) {
	u, err := url.Parse(location)
	switch {
	case err != nil || u.Scheme != "s3" || s3utils.CheckValidBucketName(u.Host) != nil:
		return nil, errors.New("must be a folder, or a URL such as s3://bucket/prefix?endpoint=http://127.0.0.1:9000")
	case u.User != nil:
		return nil, errors.New("cannot hold credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	query := u.Query()
	for key := range query {
		if key != "endpoint" && key != "region" {
			return nil, fmt.Errorf("takes endpoint and region in its query, not %.40q", key)
		}
	}
	b := &bucket{name: u.Host, prefix: strings.Trim(u.Path, "/"), region: cmp.Or(query.Get("region"), os.Getenv("AWS_REGION"))}
	b.endpoint, err = url.Parse(cmp.Or(query.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || !isServerURL(b.endpoint) {
		return nil, errors.New("its endpoint must be a URL such as http://127.0.0.1:9000")
	}
	return b, nil
}

// isServerURL reports whether u names an HTTP server, and no path on it.
func isServerURL(u *url.URL) bool {
	isHTTP := u.Scheme == "http" || u.Scheme == "https"
	return isHTTP && u.Host != "" && strings.Trim(u.Path, "/") == ""
}

func openBucket(ctx context.Context, location string) (StoreCloser, error) {
	b, err := parseBucket(location)
	if err != nil {
		return nil, err
	}
	b.transport, err = minio.DefaultTransport(b.endpoint.Scheme == "https")
	if err != nil {
		return nil, err
	}
	b.transport.MaxIdleConnsPerHost = 128

	// A client without a region would ask for the bucket's location, which takes another permission.
	// A server that wants another region names it in its refusal.
	region := cmp.Or(b.region, s3utils.GetRegionFromURL(*b.endpoint), defaultRegion)
	err = b.connect(ctx, region)
	if named := minio.ToErrorResponse(err).Region; b.region == "" && named != "" && named != region {
		err = b.connect(ctx, named)
	}
	if err != nil {
		b.transport.CloseIdleConnections()
		return nil, fmt.Errorf("bucket %s at %s: %w", b.name, b.endpoint.Host, err)
	}
	return b, nil
}

// connect makes the client, and asks for an object that need not exist. That shows a wrong endpoint,
// region, bucket or key before any work is done.
func (b *bucket) connect(ctx context.Context, region string) (err error) {
	// Keys come from the environment alone. The usual chain would go on to ask a cloud's metadata address.
	b.client, err = minio.New(b.endpoint.Host, &minio.Options{
		Creds: credentials.NewEnvAWS(), Secure: b.endpoint.Scheme == "https", Region: region,
		Transport: b.transport, MaxRetries: 4,
	})
	if err != nil {
		return err
	}
	body, _, err := b.getObject(ctx, probeName)
	if err == nil {
		return body.Close()
	}
	if isMissing(err) {
		return nil
	}
	return err
}

func (b *bucket) getObject(ctx context.Context, name string) (body io.ReadCloser, size int64, err error) {
	core := minio.Core{Client: b.client}
	body, info, _, err := core.GetObject(ctx, b.name, path.Join(b.prefix, name), minio.GetObjectOptions{})
	return body, info.Size, err
}

// isMissing reports whether an error can mean that the bucket has no such object. S3 tells that only
// to keys that may list the bucket, and answers AccessDenied to other keys.
func isMissing(err error) bool {
	code := minio.ToErrorResponse(err).Code
	return code == minio.NoSuchKey || code == minio.AccessDenied
}

func (b *bucket) Put(ctx context.Context, name string, r io.Reader, size int64) (int64, error) {
	if err := checkName(name); err != nil {
		return 0, err
	}
	// Aborting an upload in parts takes another permission, so only an object of unknown size goes that way.
	options := minio.PutObjectOptions{DisableMultipart: true}
	if size == UnknownSize {
		options = minio.PutObjectOptions{PartSize: partSize}
	}
	// Over plain HTTP the client signs a body in chunks. It would send an empty body without a length, which servers refuse.
	options.DisableContentSha256 = size == 0
	info, err := b.client.PutObject(ctx, b.name, path.Join(b.prefix, name), r, size, options)
	return info.Size, err
}

func (b *bucket) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	if err := checkName(name); err != nil {
		return nil, 0, err
	}
	body, size, err := b.getObject(ctx, name)
	if isMissing(err) {
		return nil, 0, fmt.Errorf("%w: the bucket has no %s, or these keys may not read it: %w", ErrNoObject, name, err)
	}
	return body, size, err
}

func (b *bucket) Delete(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	return b.client.RemoveObject(ctx, b.name, path.Join(b.prefix, name), minio.RemoveObjectOptions{})
}

func (b *bucket) Close() error {
	b.transport.CloseIdleConnections()
	return nil
}
