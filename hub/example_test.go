package hub_test

import (
	"context"
	"fmt"
	"log"

	"prism/hub"
)

func ExampleResolve() {
	path, err := hub.Resolve(context.Background(), "bonsai-1.7b", hub.Options{
		Progress: func(p hub.Progress) { fmt.Printf("\r%s %s: %d%%", p.Action, p.Name, 100*p.Done/p.Total) },
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(path)
}
