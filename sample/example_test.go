package sample_test

import (
	"fmt"
	"log"

	"prism/sample"
)

func ExampleJSONSchema() {
	const end = 3
	texts := []string{"maybe", "true", "false", ""}
	text := func(id int32) []byte { return []byte(texts[id]) }
	vocabulary := sample.NewVocabulary(len(texts), text, []int32{end})
	grammar, err := sample.JSONSchema([]byte(`{"type": "boolean"}`))
	if err != nil {
		log.Fatal(err)
	}
	sampler := sample.New(vocabulary)
	if err := sampler.Start(sample.Options{Grammar: grammar}, nil); err != nil {
		log.Fatal(err)
	}
	id, err := sampler.Sample([]float32{9, 1, 2, 5})
	fmt.Println(texts[id], err)
	// Output: false <nil>
}

func ExampleStops() {
	stops, err := sample.NewStops([]string{"\nUser:"})
	if err != nil {
		log.Fatal(err)
	}
	for _, piece := range []string{"Yes.\nUs", "e it.\nUs", "er: thanks"} {
		text, stopped := stops.Feed([]byte(piece))
		fmt.Printf("%q %v\n", text, stopped)
	}
	// Output:
	// "Yes." false
	// "\nUse it." false
	// "" true
}
