// The letter classifier with no library, heap or operating system behind it.

#include "classifier.h"
#include "platform.h"

enum { BitCount = 32 };

static unsigned char workspace[CLASSIFIER_WORKSPACE_BYTES];
static float letter_signs[BitCount];
static float language_signs[BitCount];
static classifier_call call = {
    .letter = letter_signs, .language = language_signs, .workspace = workspace, .workspace_bytes = sizeof workspace};

/// 0 if the call fails.
static uint32_t language_of(uint32_t letter) {
  for (int bit = 0; bit < BitCount; ++bit) letter_signs[bit] = (letter >> bit & 1) != 0 ? 1 : -1;
  if (classifier_run(&call) != CLASSIFIER_OK) return 0;
  uint32_t language = 0;
  for (int bit = 0; bit < BitCount; ++bit) language |= (uint32_t)(language_signs[bit] > 0) << bit;
  return language;
}

static void print_number(int number) {
  if (number >= 10) print_number(number / 10);
  const char digit[] = {(char)('0' + number % 10), 0};
  print(digit);
}

static int asked;
static int right;

static void ask(const uint_least32_t* letters, uint32_t language) {
  for (; *letters != 0; ++letters, ++asked) right += language_of(*letters) == language;
}

int run(void) {
  ask(U"あいうえおかきくけこさしすせそ", U'日');
  ask(U"abcdefghijklmno", U'E');
  print_number(right);
  print(" of ");
  print_number(asked);
  print(" letters are right.\n");
  return right == asked ? 0 : 1;
}
