package server_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"prism/model"
	"prism/server"
)

func Example() {
	m, err := model.Open(context.Background(), "../testdata/models/qwen35.Q1_0.gguf", model.Options{})
	if err != nil {
		panic(err)
	}
	defer m.Close()
	handler, err := server.New(m, server.Options{})
	if err != nil {
		panic(err)
	}

	routes := http.NewServeMux()
	routes.Handle("/llm/", http.StripPrefix("/llm", handler))
	listening := httptest.NewServer(routes)
	defer listening.Close()

	body := strings.NewReader(`{"content": "Hi"}`)
	response, err := http.Post(listening.URL+"/llm/tokenize", "application/json", body)
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	fmt.Printf("%s", reply)
	// Output: {"tokens":[72,105]}
}
