#pragma once

// All that the program needs of its machine, which calls `run` and ends with its result.

void print(const char* text);
int run(void);
