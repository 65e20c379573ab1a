package console

import (
	"embed"
	"net/http"
	"path"
)

//go:embed web
var web embed.FS

// contentTypes replaces the operating system's table, which on Windows can call a script plain text.
var contentTypes = map[string]string{
	".css": "text/css; charset=utf-8",
	".js":  "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
}

// servePage serves the page's files, which contain nothing from the cluster and so need no token. Every other
// path gets index.html, because the page chooses its view from the path.
func servePage(mux *http.ServeMux) {
	mux.HandleFunc("/web/{dir}/{file}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentTypes[path.Ext(r.URL.Path)])
		http.ServeFileFS(w, r, web, r.URL.Path)
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, web, "web/index.html")
	})
}
