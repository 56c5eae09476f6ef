package leveeui_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/levee/levee"
	"github.com/levee/levee/leveeui"
)

func ExampleHandler() {
	client, err := levee.Open(levee.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	mux := http.NewServeMux() // for operators, not for the public

	mux.Handle("/levee/", leveeui.Handler(client))

	page := httptest.NewRecorder()
	mux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/levee/", nil))
	fmt.Println(page.Code, page.Header().Get("Content-Type"))
	// Output: 200 text/html; charset=utf-8
}
