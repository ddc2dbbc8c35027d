package blob_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/rig/s3rig"
	"github.com/simdc/deviceflow/shelf/blob"
	"github.com/simdc/deviceflow/shelf/blob/blobtest"
)

func openBucket(t *testing.T, name, endpoint string) (blob.StoreCloser, error) {
	return blob.Open(t.Context(), "s3://"+name+"/inside?endpoint="+endpoint)
}

func TestBucket(t *testing.T) {
	endpoint, folder := s3rig.Start(t, "results")
	s := expect.Must(openBucket(t, "results", endpoint))
	blobtest.Run(t, s)
	checkSharedStore(t, s, folder)

	if _, err := openBucket(t, "missing", endpoint); err == nil {
		t.Error("a missing bucket was opened")
	}
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	if _, err := openBucket(t, "results", endpoint); err == nil {
		t.Error("a wrong key was not noticed")
	}
}

// objectsOnly stands before a server as a bucket in eu-west-1 would, for keys that may only get and put
// objects under results/inside.
func objectsOnly(t *testing.T, endpoint string) http.Handler {
	refuse := func(w http.ResponseWriter, status int, code, more string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code>%s</Error>", code, more)
	}
	proxy := httputil.NewSingleHostReverseProxy(expect.Must(url.Parse(endpoint)))
	proxy.ModifyResponse = func(answer *http.Response) error {
		if answer.StatusCode == http.StatusNotFound {
			return os.ErrNotExist
		}
		return nil
	}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) {
		refuse(w, http.StatusForbidden, "AccessDenied", "")
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		getOrPut := r.Method == http.MethodGet || r.Method == http.MethodPut
		switch {
		case !getOrPut || !strings.HasPrefix(r.URL.Path, "/results/inside/") || r.URL.RawQuery != "":
			t.Errorf("%s %s is not a plain call on an object", r.Method, r.URL)
			refuse(w, http.StatusForbidden, "AccessDenied", "")
		case !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/"):
			refuse(w, http.StatusBadRequest, "AuthorizationHeaderMalformed", "<Region>eu-west-1</Region>")
		default:
			proxy.ServeHTTP(w, r)
		}
	})
}

func TestABucketNeedsOnlyTheObjectCalls(t *testing.T) {
	endpoint, folder := s3rig.Start(t, "results")
	front := httptest.NewServer(objectsOnly(t, endpoint))
	defer front.Close()
	s := expect.Must(openBucket(t, "results", front.URL))

	large := bytes.Repeat([]byte("x"), 17<<20) // By default the client would send this in parts.
	expect.Must(0, blob.Write(t.Context(), s, "large", large))
	if got, err := blob.Read(t.Context(), s, "large", 1<<30); !bytes.Equal(got, large) {
		t.Errorf("got %d bytes of %d (error: %v)", len(got), len(large), err)
	}
	checkSharedStore(t, s, folder)
}
