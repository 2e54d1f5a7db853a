// Spins in one line of one function.
package main

var sink int

//go:noinline
func hotSpin() {
	for i := 0; i < 3000000; i++ { sink += i }
}

func main() {
	for {
		hotSpin()
	}
}
