-- Put in the tree that report/quarto.py wrote for this format.
function Pandoc(stub)
  local file = assert(io.open(FORMAT:match("^%a+") .. ".json", "rb"))
  local document = pandoc.read(file:read("a"), "json")
  file:close()
  stub.blocks = document.blocks
  for key, value in pairs(document.meta) do
    stub.meta[key] = value
  end
  return stub
end
