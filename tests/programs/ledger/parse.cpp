#include "ledger.h"

#include <sstream>

namespace ledger {

thread_local int lines_parsed = 0;

static const std::string comment_mark = "#";

// book.cpp has a local function of the same name and another body.
extern "C" {
__attribute__((noinline)) static long checked(long cents) {
  if (cents <= 0)
    throw std::invalid_argument("amounts are positive");
  return cents;
}
}

static long amount(std::istream &words) {
  long number = 0;
  char unit = 0;
  words >> number >> unit;
  switch (unit) {
  case 'c': return checked(number);
  case 'd': return checked(number * 10);
  case 'e': return checked(number * 100);
  case 'f': return checked(number) * 500;
  case 'g': return checked(number) * 100000;
  case 'h': return checked(number / 2);
  default: throw std::invalid_argument(std::string("unknown unit ") + unit);
  }
}

std::vector<Entry> parse(const std::string &text) {
  std::vector<Entry> entries;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line); ++lines_parsed) {
    std::istringstream words(line);
    std::string verb, first, second;
    words >> verb >> first;
    if (verb == "deposit")
      entries.push_back(Deposit{first, amount(words)});
    else if (verb == "move" && words >> second)
      entries.push_back(Transfer{first, second, amount(words)});
    else if (verb != comment_mark)
      throw std::invalid_argument("unknown verb " + verb);
    ++steps();
  }
  return entries;
}

} // namespace ledger
