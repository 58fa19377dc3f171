// Runs a fuzz target without libFuzzer: on each file in a folder, and on seeded mutations of it.
// Usage: replay FOLDER MUTATIONS THREADS
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <thread>

#include "check.h"

using Bytes = std::vector<uint8_t>;

static void Run(const std::vector<Bytes>& seeds, int mutations, unsigned seed) {
  std::mt19937 random(seed);
  for (const Bytes& original : seeds) {
    LLVMFuzzerTestOneInput(original.data(), original.size());
    for (int i = 0; i < mutations && !original.empty(); ++i) {
      const size_t size = i % 4 ? original.size() : 1 + random() % original.size();
      Bytes input(original.data(), original.data() + size);
      for (int n = i % 3; n >= 0; --n) input[random() % size] = static_cast<uint8_t>(random());
      LLVMFuzzerTestOneInput(input.data(), size);
    }
  }
}

int main(int count, char** arguments) {
  CHECK(count == 4);
  std::vector<Bytes> seeds;
  for (const auto& entry : std::filesystem::directory_iterator(arguments[1])) {
    std::ifstream file(entry.path(), std::ios::binary);
    seeds.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
  }
  CHECK(!seeds.empty());
  std::sort(seeds.begin(), seeds.end());
  std::vector<std::thread> threads;
  for (int i = 0; i < std::atoi(arguments[3]); ++i) {
    threads.emplace_back(Run, std::cref(seeds), std::atoi(arguments[2]), static_cast<unsigned>(i));
  }
  for (std::thread& thread : threads) thread.join();
  std::printf("%s: %zu seeds passed\n", arguments[0], seeds.size());
}
