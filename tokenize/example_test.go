package tokenize_test

import (
	"fmt"
	"log"

	"prism/gguf"
	"prism/tokenize"
)

func Example() {
	file, err := gguf.Open("../testdata/models/qwen35.Q1_0.gguf")
	if err != nil {
		log.Fatal(err)
	}
	_ = file.Close() // the metadata stays valid
	tokenizer, err := tokenize.New(file.Metadata)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tokenizer.EncodeSpecial("é<|im_end|>"))
	fmt.Println(len(tokenizer.Encode("é<|im_end|>")))

	decoder := tokenizer.NewDecoder()
	for _, id := range tokenizer.Encode("é!") {
		fmt.Printf("%q\n", decoder.Append(nil, id))
	}
	// Output:
	// [195 169 266]
	// 12
	// ""
	// "é"
	// "!"
}
