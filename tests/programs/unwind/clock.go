// Spends most of its time reading the clock.
package main

import "time"

var sink int64

//go:noinline
func poll() {
	for i := 0; i < 6000000; i++ {
		sink += time.Now().UnixNano()
	}
}

func main() {
	poll()
}
