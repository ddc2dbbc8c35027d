package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

type bucket struct {
	name, prefix, region string
	endpoint             *url.URL

	transport *http.Transport
	client    *minio.Client
}

// KeyVariables are the environment variables that hold a bucket's keys.
var KeyVariables = []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}

func parseBucket(place string) (*bucket, error) {
	u, err := url.Parse(place)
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
	if err != nil || b.endpoint.Host == "" || b.endpoint.Scheme != "http" && b.endpoint.Scheme != "https" || strings.Trim(b.endpoint.Path, "/") != "" {
		return nil, errors.New("its endpoint must be a URL such as http://127.0.0.1:9000")
	}
	return b, nil
}

func openBucket(ctx context.Context, place string) (Storage, error) {
	b, err := parseBucket(place)
	if err != nil {
		return nil, err
	}
	secure := b.endpoint.Scheme == "https"
	if b.transport, err = minio.DefaultTransport(secure); err != nil {
		return nil, err
	}
	b.transport.MaxIdleConnsPerHost = 128
	// Keys come from the environment alone. The usual chain would go on to ask a cloud's metadata address.
	b.client, err = minio.New(b.endpoint.Host, &minio.Options{
		Creds: credentials.NewEnvAWS(), Secure: secure, Region: b.region, Transport: b.transport, MaxRetries: 4,
	})
	if err != nil {
		return nil, err
	}
	if exists, err := b.client.BucketExists(ctx, b.name); !exists {
		b.transport.CloseIdleConnections()
		return nil, fmt.Errorf("bucket %s at %s: %w", b.name, b.endpoint.Host, cmp.Or(err, errors.New("it does not exist")))
	}
	return b, nil
}

func (b *bucket) Put(ctx context.Context, name string, data []byte) error {
	_, err := b.client.PutObject(ctx, b.name, path.Join(b.prefix, name), bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
	return err
}

func (b *bucket) Get(ctx context.Context, name string, limit int64) ([]byte, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	body, info, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, path.Join(b.prefix, name), minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("%w: the bucket has no %s", ErrNoObject, name)
	} else if err != nil {
		return nil, err
	}
	defer body.Close()
	if info.Size < 0 {
		return nil, fmt.Errorf("the server did not give the size of %s", name)
	}
	return readSized(body, name, info.Size, limit)
}

func (b *bucket) Close() error {
	b.transport.CloseIdleConnections()
	return nil
}
