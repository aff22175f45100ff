// Ends only if the runtime's own SIGURG preempts its loops.
package main

import (
	"fmt"
	"runtime"
	"syscall"
	"time"
)

//go:noinline
func spin() {
	for {
	}
}

func main() {
	go spin()
	go spin()
	for usage := (syscall.Rusage{}); usage.Utime.Nano() < 4e8; syscall.Getrusage(syscall.RUSAGE_SELF, &usage) {
		time.Sleep(20 * time.Millisecond)
		runtime.GC()
	}
	fmt.Println("ok")
}
