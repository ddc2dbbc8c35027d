// Package web serves the web page. The page is the files under page/, as they are: it has no build step,
// loads nothing from elsewhere, and gets all its data from the control API.
//
// It serves the deviceflow command, and its names may change in any release.
package web

import (
	"embed"
	"io/fs"
	"net/http"
	"strings"

	"github.com/simdc/deviceflow/dashboards"
)

//go:embed page
var files embed.FS

// policy is the content security policy. It forbids inline code, and with Trusted Types every way to turn text into markup.
// A task's report opens under it too, hence the hash of the report's style and the images in data: URLs.
var policy = strings.Join([]string{
	"default-src 'none'", "script-src 'self'", "connect-src 'self'", "img-src 'self' data:",
	"style-src 'self' '" + dashboards.ReportStyleHash() + "'",
	"base-uri 'none'", "form-action 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'",
}, "; ")

// Register adds the page to mux, at the root. The files hold no data, so they need no token.
func Register(mux *http.ServeMux) {
	page, _ := fs.Sub(files, "page") // Embedded files cannot fail to open.
	_ = fs.WalkDir(page, ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			mux.HandleFunc("GET /"+strings.Replace(name, "index.html", "{$}", 1), serveFile(page, name))
		}
		return nil
	})
}

func serveFile(page fs.FS, name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-cache")
		if strings.HasSuffix(name, ".js") { // Some systems' tables of MIME types have another type for scripts.
			w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
		}
		http.ServeFileFS(w, r, page, name)
	}
}
