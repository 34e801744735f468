// The model sheet's print and copy buttons.
document.getElementById("print").addEventListener("click", () => print());
copyOnClick(document.getElementById("copy"), document.querySelector("#prompt p"));
